/* What the host sends: the body of /init, and the answers of its metadata service. */
#include "fuzz.h"
#include "host/init/init_request.h"
#include "host/mmds/mmds_lookup.h"
#include "http/client/fetch_response.h"
#include "http/client/url.h"

static void
read_init(struct span input)
{
	struct buf text = exact_copy(input);
	struct init_request request;
	struct error error;

	if (init_request_parse(&request, text.data, text.len, &error) == 0)
		defaults_replace_user_variables(request.variables, request.variable_count);
	init_request_free(&request);
	buf_free(&text);
}

static void
read_metadata(struct span input, size_t piece_size)
{
	struct fetch_response response = {0};
	struct mmds_document document;
	struct error error;
	struct url url;
	int result;

	while (
	    (result = fetch_response_add(&response, next_piece(&input, piece_size), &error)) == 0)
		continue;
	if (result == 1 &&
	    mmds_document_parse(&document, response.body.data, response.body.len, &error) == 0)
		url_parse(&url, document.log_address, &error);
	fetch_response_free(&response);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned piece_size;
	struct span input = split_input(data, size, &piece_size);

	read_init(input);
	read_metadata(input, piece_size);
	return 0;
}
