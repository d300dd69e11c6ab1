/* One reading of Firecracker's metadata service: a token for it, then the document. */
#pragma once

#include "http/client/fetch.h"

/* Its port is 0 if there is none, and it is then never contacted. */
extern struct url mmds_service;

/* A field that the host left out is empty. Until it writes a document, they all are. */
struct mmds_document {
	const char *sandbox_id, *template_id, *log_address, *token_hash;
};

/* Gets the document, valid during the call, or NULL and the reason. */
typedef void mmds_lookup_fn(const struct mmds_document *, const struct error *);

/* Ready when zeroed. */
struct mmds_lookup {
	struct fetch fetch;
	mmds_lookup_fn *done;
};

/* Done is never called from inside this call, or after fetch_cancel. */
void mmds_lookup_start(struct mmds_lookup *, mmds_lookup_fn *done);

/* The strings point into the text, which is changed. */
int mmds_document_parse(struct mmds_document *, char *text, size_t len, struct error *);
bool mmds_document_is_empty(const struct mmds_document *);

/*
 * Puts the service's address ahead of any NAT rule of the guest's that captures it. One at a time.
 * Calls done from the loop, whether or not it worked; a failure is logged.
 */
void mmds_lookup_repin_route(void (*done)(void));
