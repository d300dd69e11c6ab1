/* What differs between Connect, gRPC and gRPC-Web: the headers, and how a call ends. */
#pragma once

#include "http/http.h"
#include "rpc/codec.h"

enum protocol {
	PROTOCOL_CONNECT_UNARY,
	PROTOCOL_CONNECT_STREAM,
	PROTOCOL_GRPC,
	PROTOCOL_GRPC_WEB,
};

/* What a content type means. */
struct dialect {
	const char *content_type;
	enum protocol protocol;
	enum codec codec;
};

/* NULL for a type that no protocol has. */
const struct dialect *dialect_of(const char *content_type);
bool dialect_is_grpc(const struct dialect *);
bool dialect_suits(const struct dialect *, bool is_unary);
/* 415, with the types that would do. */
void dialect_refuse(struct http_request *, bool is_unary);

/* What a request's headers ask for. */
struct call_terms {
	bool allows_gzip;
	uint64_t timeout_ms; /* 0 for none */
	uint64_t keepalive_ms;
};

int call_terms_read(
    struct call_terms *, const struct dialect *, struct http_request *, struct error *);

struct trailer {
	struct trailer *next;
	const char *name, *value;
};

struct call_outcome {
	const struct error *error; /* NULL for success */
	const char *detail_type;   /* NULL unless the error has a detail */
	struct span detail;
	struct trailer *trailers;
	bool is_started;  /* protocol_start has been called */
	bool has_headers; /* of the service's own */
};

/* Starts a response of envelopes. */
void protocol_start(const struct dialect *, struct http_request *, int64_t length);
/* Ends the request. A unary Connect call's message is already in its output. */
void protocol_end(const struct dialect *, struct http_request *, const struct call_outcome *);
/* Refuses a request that has no valid credential: 401 in every protocol. */
void protocol_refuse(const struct dialect *, struct http_request *, const struct error *);
