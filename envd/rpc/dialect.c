/* Reading a request's headers. */
#include "base/limits.h"
#include "rpc/protocol.h"

#define CONNECT_TIMEOUT_DIGITS 10
#define GRPC_TIMEOUT_DIGITS 8
#define NS_PER_MS 1000000

static const struct dialect dialects[] = {
    {"application/json", PROTOCOL_CONNECT_UNARY, CODEC_JSON},
    {"application/proto", PROTOCOL_CONNECT_UNARY, CODEC_PROTO},
    {"application/connect+json", PROTOCOL_CONNECT_STREAM, CODEC_JSON},
    {"application/connect+proto", PROTOCOL_CONNECT_STREAM, CODEC_PROTO},
    {"application/grpc", PROTOCOL_GRPC, CODEC_PROTO},
    {"application/grpc+json", PROTOCOL_GRPC, CODEC_JSON},
    {"application/grpc+proto", PROTOCOL_GRPC, CODEC_PROTO},
    {"application/grpc-web", PROTOCOL_GRPC_WEB, CODEC_PROTO},
    {"application/grpc-web+json", PROTOCOL_GRPC_WEB, CODEC_JSON},
    {"application/grpc-web+proto", PROTOCOL_GRPC_WEB, CODEC_PROTO},
};

const struct dialect *
dialect_of(const char *content_type)
{
	struct span parameter = span_of(content_type);
	struct span type = span_trim(span_cut(&parameter, ';'));

	parameter = span_trim(parameter);
	if (parameter.len > 0 && !span_is_nocase(parameter, "charset=utf-8") &&
	    !span_is_nocase(parameter, "charset=\"utf-8\""))
		return NULL;
	for (size_t i = 0; i < countof(dialects); i++) {
		if (span_is_nocase(type, dialects[i].content_type))
			return &dialects[i];
	}
	return NULL;
}

bool
dialect_is_grpc(const struct dialect *dialect)
{
	return dialect->protocol == PROTOCOL_GRPC || dialect->protocol == PROTOCOL_GRPC_WEB;
}

bool
dialect_suits(const struct dialect *dialect, bool is_unary)
{
	return dialect_is_grpc(dialect) ||
	    is_unary == (dialect->protocol == PROTOCOL_CONNECT_UNARY);
}

void
dialect_refuse(struct http_request *request, bool is_unary)
{
	struct buf types = {0};

	for (const struct dialect *dialect = dialects; dialect < dialects + countof(dialects);
	     dialect++) {
		if (!dialect_suits(dialect, is_unary))
			continue;
		buf_printf(&types, "%s%s", types.len > 0 ? ", " : "", dialect->content_type);
		if (dialect->codec == CODEC_JSON)
			buf_printf(&types, ", %s; charset=utf-8", dialect->content_type);
	}
	http_add_header(request, "Accept-Post", buf_text(&types));
	buf_free(&types);
	http_reply_empty(request, 415);
}

/* Digits and a unit, rounded up to whole milliseconds. */
static bool
parse_grpc_timeout(struct span text, uint64_t *ms)
{
	static const char units[] = "HMSmun";
	static const uint64_t unit_ns[] = {
	    3600000000000, 60000000000, 1000000000, 1000000, 1000, 1};
	const char *unit = text.len > 1 ? strchr(units, text.data[--text.len]) : NULL;
	uint64_t count;

	if (unit == NULL || text.len > GRPC_TIMEOUT_DIGITS || !span_to_u64(text, &count))
		return false;
	uint64_t ns = unit_ns[unit - units];
	*ms = ns >= NS_PER_MS ? count * (ns / NS_PER_MS) : (count * ns + NS_PER_MS - 1) / NS_PER_MS;
	return true;
}

static int
read_timeout(
    struct call_terms *terms, bool is_grpc, struct http_request *request, struct error *error)
{
	const char *name = is_grpc ? "grpc-timeout" : "connect-timeout-ms";
	struct span text = span_of(http_header(request, name));

	if (text.len == 0)
		return 0;
	if (is_grpc ? !parse_grpc_timeout(text, &terms->timeout_ms)
		    : text.len > CONNECT_TIMEOUT_DIGITS || !span_to_u64(text, &terms->timeout_ms))
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s must be %s, not '%.*s'", name,
		    is_grpc ? "up to 8 digits and a unit" : "up to 10 digits", SPAN_ARG(text));
	if (terms->timeout_ms == 0)
		return error_set(
		    error, ERROR_DEADLINE_EXCEEDED, "%s leaves no time for the call", name);
	return 0;
}

int
call_terms_read(struct call_terms *terms, const struct dialect *dialect,
    struct http_request *request, struct error *error)
{
	static const char *const coding_headers[] = {
	    [PROTOCOL_CONNECT_UNARY] = "content-encoding",
	    [PROTOCOL_CONNECT_STREAM] = "connect-content-encoding",
	    [PROTOCOL_GRPC] = "grpc-encoding",
	    [PROTOCOL_GRPC_WEB] = "grpc-encoding",
	};
	const char *coding = http_header(request, coding_headers[dialect->protocol]);
	const char *version = http_header(request, "connect-protocol-version");
	uint64_t seconds;

	if (!span_to_u64(span_of(http_header(request, "keepalive-ping-interval")), &seconds) ||
	    seconds == 0)
		seconds = RPC_KEEPALIVE_SECONDS;
	*terms = (struct call_terms){
	    .allows_gzip = http_named_coding(coding) == HTTP_CODING_GZIP,
	    .keepalive_ms = min_size(seconds, UINT32_MAX) * 1000,
	};

	if (http_named_coding(coding) == 0) {
		if (dialect->protocol == PROTOCOL_CONNECT_UNARY)
			http_add_header(request, "Accept-Encoding", "gzip");
		return error_set(
		    error, ERROR_UNIMPLEMENTED, "the only compression is gzip, not '%s'", coding);
	}
	if (version != NULL && !dialect_is_grpc(dialect) && strcmp(version, "1") != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "the only Connect-Protocol-Version is 1, not '%s'", version);
	return read_timeout(terms, dialect_is_grpc(dialect), request, error);
}
