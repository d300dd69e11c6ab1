#include <check.h>

#include "http/chunked.h"
#include "http/http.h"
#include "http/query.h"

static struct buf data;
static struct chunked_reader reader;

/* Returns how many bytes were read. */
static size_t
read_chunks(const char *text, size_t piece_len)
{
	char *bytes = xstrdup(text);
	size_t len = strlen(text), at = 0, used;

	data.len = 0;
	reader = (struct chunked_reader){0};
	for (; at < len && !reader.is_done && reader.problem == NULL; at += used)
		buf_add(&data, bytes + at,
		    chunked_read(&reader, bytes + at, min_size(piece_len, len - at), &used));
	free(bytes);
	return at;
}

START_TEST(chunks_are_read_however_they_are_cut)
{
	const char *text = "3\r\nabc\r\n00A;x=\"y\"\r\n\r\n0\r\n\r\nxyz\r\n0\r\nSum: 1\r\n\r\nNEXT";

	for (size_t piece = 1; piece <= strlen(text); piece++) {
		ck_assert_str_eq(text + read_chunks(text, piece), "NEXT");
		ck_assert(reader.is_done);
		ck_assert_str_eq(buf_text(&data), "abc\r\n0\r\n\r\nxyz");
	}
}
END_TEST

START_TEST(loose_chunks_are_refused)
{
	const char *texts[] = {"3\nabc\n0\n\n", "3zz\r\nabc", "\r\n", ";\r\n", "-1\r\n", "0x3\r\n",
	    " 3\r\n", "3\r\nabcd\r\n", "3\r\nabc\n", "3;a\nb\r\n", "0\r\n\n", "0\r\nA: b\n",
	    "8000000000000000\r\n"};

	for (size_t i = 0; i < countof(texts); i++) {
		read_chunks(texts[i], 100);
		ck_assert_msg(reader.problem != NULL && !reader.is_done, "took %s", texts[i]);
	}
}
END_TEST

START_TEST(a_query_is_decoded_once)
{
	const char *query = "p%61th=a+b%2Bc%2541&path=second&&empty&paths=x=y";
	struct arena arena = {0};
	struct error error;

	ck_assert_int_eq(query_check(query, &error), 0);
	ck_assert_str_eq(query_find(query, "path", &arena), "a b+c%41");
	ck_assert_str_eq(query_find(query, "empty", &arena), "");
	ck_assert_str_eq(query_find(query, "paths", &arena), "x=y");
	ck_assert_ptr_null(query_find(query, "pat", &arena));
	ck_assert_int_eq(query_check("a=%00", &error), -1);
	ck_assert_int_eq(query_check("a=%4", &error), -1);
	ck_assert_int_eq(query_check("a=%", &error), -1);
	arena_free(&arena);
}
END_TEST

START_TEST(codings_are_negotiated)
{
	enum {
		NONE,
		IDENTITY = HTTP_CODING_IDENTITY,
		GZIP = HTTP_CODING_GZIP,
		BOTH
	};
	const struct {
		const char *value;
		unsigned accepted;
	} cases[] = {{NULL, IDENTITY}, {"br", IDENTITY}, {"deflate, GZIP;q=0.01", BOTH},
	    {"*", BOTH}, {"gzip; q=0.0, *", IDENTITY}, {"gzip, identity;q=0", GZIP},
	    {"gzip,*;q=0", GZIP}, {"br, identity;q=0", NONE}};

	for (size_t i = 0; i < countof(cases); i++)
		ck_assert_uint_eq(http_accepted_codings(cases[i].value), cases[i].accepted);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("http_parsing");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, chunks_are_read_however_they_are_cut);
	tcase_add_test(tests, loose_chunks_are_refused);
	tcase_add_test(tests, a_query_is_decoded_once);
	tcase_add_test(tests, codings_are_negotiated);
	suite_add_tcase(suite, tests);
	return suite;
}
