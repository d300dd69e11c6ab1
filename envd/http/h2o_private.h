/*
 * All that the daemon does to the fields of h2o's sockets, buffers and contexts, and to the private
 * ones of its requests. Read this file against h2o's source whenever its version changes.
 */
#pragma once

#include <h2o.h>

#include "base/span.h"

/* h2o's HTTP/1.1 has the socket's data pointer, so the owner is kept in another that is unused. */
void h2o_private_set_owner(h2o_socket_t *, void *owner);
void *h2o_private_owner(const h2o_socket_t *);

/* What has been read from the socket and not yet consumed. */
struct span h2o_private_input(const h2o_socket_t *);
void h2o_private_consume(h2o_socket_t *, size_t len);
/* The same for all of it, but keeps the buffer; and makes it this large if the read was large. */
void h2o_private_consume_keeping_buffer(h2o_socket_t *, size_t large_bytes);
/* Adds to the input bytes that were read behind h2o's back. */
void h2o_private_add_input(h2o_socket_t *, struct span);
size_t h2o_private_last_read_size(const h2o_socket_t *);
/* How much has been given to h2o_socket_write so far. */
uint64_t h2o_private_bytes_written(const h2o_socket_t *);

/* Serves HTTP/1.1 on the socket. */
void h2o_private_accept(h2o_socket_t *);
/* For a new request, which no handler or filter of h2o's is to see. */
void h2o_private_skip_filters(h2o_req_t *);
/* Has the connection closed after this request's response. */
void h2o_private_end_keep_alive(h2o_req_t *);
