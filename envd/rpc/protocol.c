/* Starting and ending a response. */
#include "rpc/protocol.h"

#include <ctype.h>

#include "base/base64.h"
#include "base/utf8.h"
#include "rpc/envelope.h"
#include "rpc/wire.h"

#define TYPE_URL_PREFIX "type.googleapis.com/"

typedef void field_adder(struct http_request *, const char *name, const char *value);

void
protocol_start(const struct dialect *dialect, struct http_request *request, int64_t length)
{
	http_add_header(request, "Content-Type", dialect->content_type);
	http_add_header(request,
	    dialect_is_grpc(dialect) ? "Grpc-Accept-Encoding" : "Connect-Accept-Encoding", "gzip");
	http_start(request, 200, length);
}

static void
add_unpadded_base64(struct buf *out, struct span bytes)
{
	base64_add(out, bytes.data, bytes.len);
	out->len -= (3 - bytes.len % 3) % 3;
}

static void
put_connect_error(struct json_writer *json, const char *key, const struct call_outcome *outcome)
{
	json_begin_object(json, key);
	json_put_string(json, "code", error_code_name(outcome->error->code));
	json_put_string(json, "message", outcome->error->message);
	if (outcome->detail_type != NULL) {
		json_begin_array(json, "details");
		json_begin_object(json, NULL);
		json_put_string(json, "type", outcome->detail_type);
		buf_add_char(json_put_raw(json, "value"), '"');
		add_unpadded_base64(json->out, outcome->detail);
		buf_add_char(json->out, '"');
		json_end_object(json);
		json_end_array(json);
	}
	json_end_object(json);
}

static void
end_connect_unary(
    const struct dialect *dialect, struct http_request *request, const struct call_outcome *outcome)
{
	struct buf *body = http_output(request);

	for (const struct trailer *trailer = outcome->trailers; trailer; trailer = trailer->next) {
		char *name = xasprintf("Trailer-%s", trailer->name);

		http_add_header(request, name, trailer->value);
		free(name);
	}
	if (outcome->error != NULL)
		put_connect_error(&(struct json_writer){.out = body}, NULL, outcome);
	http_add_header(
	    request, "Content-Type", outcome->error ? HTTP_JSON : dialect->content_type);
	http_start(request, outcome->error ? error_code_status(outcome->error->code) : 200,
	    (int64_t)body->len);
}

/* An object of arrays. The values of one name were added together. */
static void
put_connect_trailers(struct json_writer *json, const struct trailer *trailer)
{
	json_begin_object(json, "metadata");
	while (trailer != NULL) {
		const char *name = trailer->name;

		json_begin_array(json, name);
		for (; trailer != NULL && strcmp(trailer->name, name) == 0; trailer = trailer->next)
			json_put_string(json, NULL, trailer->value);
		json_end_array(json);
	}
	json_end_object(json);
}

static void
end_connect_stream(struct http_request *request, const struct call_outcome *outcome)
{
	struct json_writer json = {.out = http_output(request)};
	size_t envelope = envelope_begin(json.out, ENVELOPE_CONNECT_END);

	json_begin_object(&json, NULL);
	if (outcome->error != NULL)
		put_connect_error(&json, "error", outcome);
	if (outcome->trailers != NULL)
		put_connect_trailers(&json, outcome->trailers);
	json_end_object(&json);
	envelope_end(json.out, envelope);
}

static void
add_percent_encoded(struct buf *out, struct span text)
{
	for (size_t i = 0; i < text.len; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		bool would_be_trimmed = byte == ' ' && (i == 0 || i == text.len - 1);

		if (byte < ' ' || byte > '~' || byte == '%' || would_be_trimmed)
			buf_printf(out, "%%%02X", byte);
		else
			buf_add_char(out, (char)byte);
	}
}

/* A google.rpc.Status: the code, the message, and the detail as an Any. */
static void
add_grpc_details(struct buf *out, const struct call_outcome *outcome, struct span message)
{
	struct buf status = {0}, any = {0};

	wire_add_number(&status, 1, outcome->error->code);
	wire_add_bytes(&status, 2, message);
	wire_begin_bytes(&any, 1, strlen(TYPE_URL_PREFIX) + strlen(outcome->detail_type));
	buf_printf(&any, TYPE_URL_PREFIX "%s", outcome->detail_type);
	wire_add_bytes(&any, 2, outcome->detail);
	wire_add_bytes(&status, 3, buf_span(&any));
	add_unpadded_base64(out, buf_span(&status));
	buf_free(&status);
	buf_free(&any);
}

static void
add_grpc_status(struct http_request *request, const struct call_outcome *outcome, field_adder *add)
{
	struct buf value = {0}, message = {0};

	buf_add_u64(&value, outcome->error != NULL ? outcome->error->code : ERROR_NONE);
	add(request, "grpc-status", buf_text(&value));
	if (outcome->error != NULL) {
		utf8_add_repaired(&message, span_of(outcome->error->message));
		value.len = 0;
		add_percent_encoded(&value, buf_span(&message));
		add(request, "grpc-message", buf_text(&value));
		if (outcome->detail_type != NULL) {
			value.len = 0;
			add_grpc_details(&value, outcome, buf_span(&message));
			add(request, "grpc-status-details-bin", buf_text(&value));
		}
	}
	for (const struct trailer *trailer = outcome->trailers; trailer; trailer = trailer->next)
		add(request, trailer->name, trailer->value);
	buf_free(&value);
	buf_free(&message);
}

static void
add_web_trailer(struct http_request *request, const char *name, const char *value)
{
	struct buf *out = http_output(request);

	while (*name != '\0')
		buf_add_char(out, (char)tolower((unsigned char)*name++));
	buf_printf(out, ": %s\r\n", value);
}

static void
end_grpc(
    const struct dialect *dialect, struct http_request *request, const struct call_outcome *outcome)
{
	if (dialect->protocol == PROTOCOL_GRPC) {
		add_grpc_status(request, outcome, http_add_trailer);
	} else {
		size_t envelope = envelope_begin(http_output(request), ENVELOPE_GRPC_WEB_TRAILERS);

		add_grpc_status(request, outcome, add_web_trailer);
		envelope_end(http_output(request), envelope);
	}
}

void
protocol_end(
    const struct dialect *dialect, struct http_request *request, const struct call_outcome *outcome)
{
	if (dialect->protocol == PROTOCOL_CONNECT_UNARY) {
		end_connect_unary(dialect, request, outcome);
	} else if (dialect_is_grpc(dialect) && !outcome->is_started && !outcome->has_headers) {
		/*
		 * gRPC's "trailers only": the status is in the head. Without the length, a proxy
		 * from HTTP/1.1 to HTTP/2 sends the head and an empty body apart, and the status is
		 * lost.
		 */
		protocol_start(dialect, request, 0);
		add_grpc_status(request, outcome, http_add_header);
	} else {
		if (!outcome->is_started)
			protocol_start(dialect, request, HTTP_LENGTH_UNKNOWN);
		if (dialect_is_grpc(dialect))
			end_grpc(dialect, request, outcome);
		else
			end_connect_stream(request, outcome);
	}
	http_finish(request);
}

void
protocol_refuse(
    const struct dialect *dialect, struct http_request *request, const struct error *error)
{
	if (dialect != NULL && dialect_is_grpc(dialect))
		add_grpc_status(request, &(struct call_outcome){.error = error}, http_add_header);
	/* A gRPC client reads a status in the head only if no body follows. */
	if (dialect != NULL && dialect->protocol == PROTOCOL_GRPC)
		http_reply(request, 401, dialect->content_type, span_of(""));
	else
		http_reply_failure(request, error);
}
