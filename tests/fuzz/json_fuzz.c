/* The JSON reader on any text, and the writer on any bytes. */
#include "base/json_reader.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "fuzz.h"

static void
read_as_anything(struct span input)
{
	for (int way = 0; way < 3; way++) {
		struct buf text = exact_copy(input);
		struct json_reader json;
		struct error error;
		int64_t number;

		json_reader_init(&json, text.data, text.len, &error);
		if (way == 0)
			json_skip(&json);
		else if (way == 1)
			json_read_int(&json, INT64_MIN, INT64_MAX, &number);
		else
			require(utf8_is_text(span_of(json_read_string(&json))), "a string is text");
		require(
		    json_finish(&json) == 0 || error.message[0] != '\0', "a failure is explained");
		buf_free(&text);
	}
}

static void
write_and_read_back(struct span input)
{
	struct buf text = {0}, repaired = {0};
	struct json_reader json;
	struct error error;

	json_put_span(&(struct json_writer){.out = &text}, NULL, input);
	utf8_add_repaired(&repaired, input);
	json_reader_init(&json, text.data, text.len, &error);
	if (utf8_is_text(buf_span(&repaired)))
		require(spans_match(span_of(json_read_string(&json)), buf_span(&repaired)),
		    "a string comes back");
	else
		json_skip(&json);
	require(json_finish(&json) == 0, "what is written is JSON");
	buf_free(&text);
	buf_free(&repaired);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned unused;
	struct span input = split_input(data, size, &unused);

	read_as_anything(input);
	write_and_read_back(input);
	return 0;
}
