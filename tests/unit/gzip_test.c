#include <check.h>

#include "base/gzip.h"
#include "base/limits.h"

/* What gzip(1) makes of a file "name" that holds "hello\n". */
static const char named_member[] =
    "\x1f\x8b\x08\x08\x01\x00\x00\x00\x00\x03name\x00"
    "\xcb\x48\xcd\xc9\xc9\xe7\x02\x00\x20\x30\x3a\x36\x06\x00\x00\x00";

static struct buf plain, packed, unpacked;
static struct error error;

static void
make_text(size_t lines)
{
	for (size_t i = 0; i < lines; i++)
		buf_printf(&plain, "line %zu\n", i * i);
}

static int
unpack_in_pieces(struct span input, size_t piece_len, size_t out_len)
{
	struct gzip_reader *reader = gzip_reader_new();
	ssize_t got = 0;

	unpacked.len = 0;
	while (input.len > 0 && got == 0) {
		struct span piece = {input.data, min_size(piece_len, input.len)};

		span_advance(&input, piece.len);
		while ((got = gzip_read(
			    reader, &piece, buf_reserve(&unpacked, out_len), out_len, &error)) > 0)
			unpacked.len += (size_t)got;
	}
	int result = got < 0 ? -1 : gzip_reader_finish(reader, &error);
	free(reader);
	return result;
}

START_TEST(members_follow_one_another_however_they_are_cut)
{
	make_text(30);
	for (int i = 0; i < 2; i++) {
		gzip_compress(buf_span(&plain), &packed);
		buf_add(&packed, named_member, sizeof named_member - 1);
	}
	buf_add_text(&plain, "hello\n");

	for (size_t piece = 1; piece <= packed.len; piece++) {
		ck_assert_msg(unpack_in_pieces(buf_span(&packed), piece, piece % 7 * 50 + 1) == 0,
		    "pieces of %zu: %s", piece, error.message);
		ck_assert_uint_eq(unpacked.len, plain.len * 2);
		ck_assert(memcmp(unpacked.data + plain.len, plain.data, plain.len) == 0);
	}
}
END_TEST

START_TEST(a_large_stream_comes_back)
{
	struct gzip_writer *writer = gzip_writer_new();

	make_text(100000);
	gzip_write(writer, (struct span){plain.data, 1000}, false, &packed);
	gzip_write(writer, (struct span){plain.data + 1000, plain.len - 1000}, false, &packed);
	gzip_write(writer, span_of(""), true, &packed);
	free(writer);
	ck_assert_uint_lt(packed.len, plain.len / 2);
	ck_assert_int_eq(unpack_in_pieces(buf_span(&packed), 5000, 70000), 0);
	ck_assert_str_eq(buf_text(&unpacked), buf_text(&plain));
}
END_TEST

START_TEST(every_cut_and_every_flipped_bit_is_noticed)
{
	const size_t header_len = 10;

	make_text(20);
	gzip_compress(buf_span(&plain), &packed);
	for (size_t i = 0; i < packed.len; i++) {
		ck_assert_int_eq(unpack_in_pieces((struct span){packed.data, i}, 64, 64), -1);
		packed.data[i] ^= 1;
		if (i >= header_len && unpack_in_pieces(buf_span(&packed), 64, 64) == 0)
			ck_assert_str_eq(buf_text(&unpacked), buf_text(&plain));
		packed.data[i] ^= 1;
	}
	buf_add_char(&packed, 'x');
	ck_assert_int_eq(unpack_in_pieces(buf_span(&packed), MIB, MIB), -1);
}
END_TEST

START_TEST(a_bomb_stops_at_the_bound)
{
	memset(buf_reserve(&plain, 8 * MIB), 0, 8 * MIB);
	gzip_compress((struct span){plain.data, 8 * MIB}, &packed);
	unpacked.max = MIB;
	ck_assert_int_eq(gzip_decompress(buf_span(&packed), &unpacked, &error), 0);
	ck_assert_int_eq(unpacked.failed, BUF_TOO_LARGE);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("gzip");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, members_follow_one_another_however_they_are_cut);
	tcase_add_test(tests, a_large_stream_comes_back);
	tcase_add_test(tests, every_cut_and_every_flipped_bit_is_noticed);
	tcase_add_test(tests, a_bomb_stops_at_the_bound);
	suite_add_tcase(suite, tests);
	return suite;
}
