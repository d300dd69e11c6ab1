#include "http/client/fetch_response.h"

#include "base/limits.h"

#define PICO_INCOMPLETE (-2)

static int
malformed(struct error *error, const char *part)
{
	return error_set(error, ERROR_UNAVAILABLE, "the response has a malformed %s", part);
}

static bool
find_framing(struct fetch_response *response, const struct phr_header *headers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct span name = {headers[i].name, headers[i].name_len};
		struct span value =
		    span_trim((struct span){headers[i].value, headers[i].value_len});

		if (span_is_nocase(name, "transfer-encoding")) {
			response->framing = FRAMED_BY_CHUNKS;
			return span_is_nocase(value, "chunked");
		}
		if (span_is_nocase(name, "content-length")) {
			response->framing = FRAMED_BY_LENGTH;
			if (!span_to_u64(value, &response->length))
				return false;
		}
	}
	return true;
}

static bool
says_close(const struct phr_header *headers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct span options = {headers[i].value, headers[i].value_len};

		if (!span_is_nocase(
			(struct span){headers[i].name, headers[i].name_len}, "connection"))
			continue;
		while (options.len > 0) {
			if (span_is_nocase(span_trim(span_cut(&options, ',')), "close"))
				return true;
		}
	}
	return false;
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
		if (status == 204 || status == 304)
			response->framing = FRAMED_BY_LENGTH;
		else if (status >= 200 && !find_framing(response, headers, count))
			return malformed(error, "length or transfer coding");
		response->status = status >= 200 ? status : 0;
		response->is_last = version == 0 || response->framing == FRAMED_BY_CLOSE ||
		    says_close(headers, count);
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
