/* Multipart bodies. How the input is cut must make no difference. */
#include "fuzz.h"
#include "transfer/multipart.h"

static int
on_begin(void *seen, const char *name, const char *filename, struct error *error)
{
	(void)error;
	buf_printf(seen, "<%s|%s>", span_of(name).data, span_of(filename).data);
	return 0;
}

static int
on_content(void *seen, struct span content, struct error *error)
{
	(void)error;
	buf_add(seen, content.data, content.len);
	return 0;
}

static int
on_end(void *seen, struct error *error)
{
	(void)error;
	buf_add_text(seen, "</>");
	return 0;
}

static int
parse(struct span input, size_t piece_size, struct buf *seen)
{
	static const struct multipart_handler handler = {on_begin, on_content, on_end};
	struct error error;
	struct multipart *parser =
	    multipart_new("multipart/x; boundary=B-B", &handler, seen, &error);
	int result = 0;

	while (input.len > 0 && result == 0) {
		struct buf piece = exact_copy(next_piece(&input, piece_size));

		result = multipart_add(parser, buf_span(&piece), &error);
		buf_free(&piece);
	}
	if (result == 0)
		result = multipart_finish(parser, &error);
	multipart_free(parser);
	return result;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned piece_size;
	struct span input = split_input(data, size, &piece_size);
	struct buf whole = {0}, pieces = {0};
	int result = parse(input, 0, &whole);

	require(parse(input, piece_size, &pieces) == result, "pieces fail as the whole does");
	require(result != 0 || spans_match(buf_span(&whole), buf_span(&pieces)),
	    "pieces read as the whole does");
	buf_free(&whole);
	buf_free(&pieces);
	return 0;
}
