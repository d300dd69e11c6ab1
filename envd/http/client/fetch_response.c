#include "http/client/fetch_response.h"

#include <h2o/string_.h>

#include "base/limits.h"

#define PICO_INCOMPLETE (-2)

static int
malformed(struct error *error, const char *part)
{
	return error_set(error, ERROR_UNAVAILABLE, "the response has a malformed %s", part);
}

/* False if the body's framing cannot be told. */
static bool
read_header(struct fetch_response *response, const struct phr_header *header)
{
	struct span name = {header->name, header->name_len};
	struct span value = span_trim((struct span){header->value, header->value_len});

	if (span_is_nocase(name, "connection"))
		response->is_last |=
		    h2o_contains_token(value.data, value.len, H2O_STRLIT("close"), ',');
	if (response->status == 204 || response->status == 304 ||
	    response->framing == FRAMED_BY_CHUNKS)
		return true;
	if (span_is_nocase(name, "transfer-encoding")) {
		response->framing = FRAMED_BY_CHUNKS;
		return span_is_nocase(value, "chunked");
	}
	if (!span_is_nocase(name, "content-length"))
		return true;
	response->framing = FRAMED_BY_LENGTH;
	return span_to_u64(value, &response->length);
}

/* Takes the head off the front of the body, if it is all there, and any interim ones before it. */
static int
take_head(struct fetch_response *response, struct error *error)
{
	struct phr_header headers[FETCH_MAX_HEADERS];

	while (response->status == 0 && response->body.len > 0) {
		size_t count = countof(headers);
		struct span reason;
		int version, status;
		int len = phr_parse_response(response->body.data, response->body.len, &version,
		    &status, &reason.data, &reason.len, headers, &count, 0);

		if (len == PICO_INCOMPLETE)
			break;
		if (len < 0)
			return malformed(error, "head");
		response->status = status >= 200 ? status : 0;
		if (status == 204 || status == 304)
			response->framing = FRAMED_BY_LENGTH;
		for (size_t i = 0; i < count && status >= 200; i++) {
			if (!read_header(response, &headers[i]))
				return malformed(error, "length or transfer coding");
		}
		response->is_last |=
		    status >= 200 && (version == 0 || response->framing == FRAMED_BY_CLOSE);
		buf_consume(&response->body, (size_t)len);
	}
	return 0;
}

static int
decode_chunks(struct fetch_response *response, size_t from, struct error *error)
{
	size_t len = response->body.len - from;

	response->chunks.consume_trailer = true;
	ssize_t left = phr_decode_chunked(&response->chunks, response->body.data + from, &len);
	response->body.len = from + len;
	if (left == PICO_INCOMPLETE)
		return 0;
	response->excess = (size_t)left;
	return left < 0 ? malformed(error, "chunk") : 1;
}

int
fetch_response_add(struct fetch_response *response, struct span piece, struct error *error)
{
	size_t decoded = response->status != 0 ? response->body.len : 0;

	if (piece.len == 0) {
		if (response->status != 0 && response->framing == FRAMED_BY_CLOSE)
			return 1;
		return error_set(error, ERROR_UNAVAILABLE, "the response was cut short");
	}
	response->received += piece.len;
	if (response->received > FETCH_RESPONSE_BYTES)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "the response is over the limit of %zu bytes", FETCH_RESPONSE_BYTES);

	buf_add(&response->body, piece.data, piece.len);
	if (take_head(response, error) != 0)
		return -1;
	if (response->framing == FRAMED_BY_CHUNKS)
		return decode_chunks(response, decoded, error);
	if (response->framing == FRAMED_BY_CLOSE || response->body.len < response->length)
		return 0;
	response->excess = response->body.len - response->length;
	response->body.len = response->length;
	return 1;
}

void
fetch_response_free(struct fetch_response *response)
{
	buf_free(&response->body);
	*response = (struct fetch_response){0};
}
