/* Envelopes and their gzip. How the input is cut must make no difference. */
#include "base/gzip.h"
#include "fuzz.h"
#include "rpc/envelope.h"

#define MOST_BYTES 100000

static void
read_all(struct span input, size_t piece_size, struct buf *seen)
{
	struct envelope_reader reader = {.payload.max = MOST_BYTES};
	struct error error;
	int result = 0;

	while (input.len > 0 && result >= 0) {
		struct span piece = next_piece(&input, piece_size);
		uint8_t flags;

		while ((result = envelope_read(&reader, &piece, &flags, &error)) == 1) {
			struct buf plain = {.max = MOST_BYTES};

			if (flags == ENVELOPE_COMPRESSED)
				buf_add_char(seen,
				    (char)gzip_decompress(
					buf_span(&reader.payload), &plain, &error));
			buf_add(seen, reader.payload.data, reader.payload.len);
			buf_add_u64(seen, plain.len);
			buf_free(&plain);
			buf_free(&reader.payload);
		}
	}
	buf_add_char(seen, (char)result);
	buf_free(&reader.payload);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned piece_size;
	struct span input = split_input(data, size, &piece_size);
	struct buf whole = {0}, pieces = {0};

	read_all(input, 0, &whole);
	read_all(input, piece_size, &pieces);
	require(spans_match(buf_span(&whole), buf_span(&pieces)), "pieces read as the whole does");
	buf_free(&whole);
	buf_free(&pieces);
	return 0;
}
