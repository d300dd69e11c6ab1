/* The values of headers, and queries. */
#include "base/base64.h"
#include "base/path.h"
#include "fuzz.h"
#include "http/query.h"
#include "http/request.h"
#include "rpc/protocol.h"
#include "transfer/conditions.h"
#include "transfer/media_type.h"
#include "transfer/parameters.h"

#define FILE_BYTES 1000

static void
read_ranges(const char *value)
{
	struct ranges ranges;

	if (ranges_parse(value, FILE_BYTES, &ranges) != 206)
		return;
	for (size_t i = 0; i < ranges.count; i++)
		require(ranges.items[i].offset < FILE_BYTES && ranges.items[i].length > 0 &&
			ranges.items[i].length <= FILE_BYTES - ranges.items[i].offset,
		    "a range lies in the file");
}

static void
read_and_write_parameters(const char *value)
{
	struct buf header = {0};
	struct error error;
	char *found = NULL;

	if (parameters_get(span_of(value), "filename", &found, &error) == 0)
		free(found);
	parameters_add(&header, "filename", span_of(value));
	for (size_t i = 0; i < header.len; i++)
		require(header.data[i] >= ' ' && header.data[i] <= '~', "a file's name stays text");
	buf_free(&header);
}

static void
read_as_header(const char *name, const char *value)
{
	struct http_request request = {.method = "GET"};
	struct call_terms terms;
	struct error error;

	request_add_header(&request, span_of(name), span_of(value));
	request_add_header(&request, span_of("range"), span_of("bytes=0-"));
	conditions_status(&request, 1700000000);
	conditions_range(&request, 1700000000);
	call_terms_read(&terms, dialect_of("application/grpc"), &request, &error);
	call_terms_read(&terms, dialect_of("application/json"), &request, &error);
	arena_free(&request.arena);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = {"if-modified-since", "if-unmodified-since", "if-range",
	    "if-match", "if-none-match", "grpc-timeout", "connect-timeout-ms",
	    "keepalive-ping-interval", "content-encoding"};
	unsigned choice;
	struct span input = split_input(data, size, &choice);
	char *value = xstrndup(input.data, input.len);
	struct arena arena = {0};
	struct error error;

	if (query_check(value, &error) == 0)
		query_find(value, "path", &arena);
	http_accepted_codings(value);
	dialect_of(value);
	media_type_of(path_base(value), input);
	free(path_join("/home", value));
	read_ranges(value);
	read_and_write_parameters(value);
	read_as_header(names[choice % countof(names)], value);
	base64_decode(value, span_of(value));
	arena_free(&arena);
	free(value);
	return 0;
}
