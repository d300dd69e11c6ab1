/* The listeners, and the table of routes that leads a request to its handler. */
#pragma once

#include "base/address.h"
#include "http/http.h"

/* What a route needs once the sandbox has a token. */
enum http_credential {
	HTTP_NEEDS_TOKEN,
	HTTP_NEEDS_NOTHING,
	HTTP_NEEDS_TOKEN_OR_READ_SIGNATURE,
	HTTP_NEEDS_TOKEN_OR_WRITE_SIGNATURE,
};

struct http_route {
	const char *method;
	const char *path; /* matched byte for byte; one that ends in '/' is a prefix */
	enum http_credential credential;
	bool is_vital;          /* is served from the reserve when descriptors run out */
	bool is_on_root_socket; /* where it needs no credential; the host's routes never are */
	void (*serve)(struct http_request *);
	/*
	 * In place of serve, for a protocol that checks the method and the user itself. If the
	 * request has been refused, it is given the reason, to answer in its own way.
	 */
	void (*serve_protocol)(
	    struct http_request *, const void *service, const struct error *refusal);
	const void *service;
};

struct http_settings {
	const char *allowed_origin; /* "*", one origin, or "" for none */
	const struct http_route *routes;
	size_t route_count;
};

/* Before the loop runs. What the settings point to must last. */
void http_configure(const struct http_settings *);
/*
 * Adds a listener. A unix socket that nobody listens on is replaced. One for root is closed to
 * other users, and has only some of the routes.
 */
int http_listen(const struct address *, bool is_for_root, struct error *);
/* Makes each unix socket again whose file has been removed. */
void http_restore_sockets(void);
