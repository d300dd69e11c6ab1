#include <check.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "transfer/multipart.h"

#define TYPE "multipart/form-data; boundary=B"
#define DISPOSITION "Content-Disposition: form-data; "
#define HEAD(parameters) "--B\r\n" DISPOSITION parameters "\r\n\r\n"
#define FILE_A HEAD("name=file; filename=a")
#define END "\r\n--B--\r\n"
#define AT_1 "!invalid multipart body, at part 1: "

/* A parse is written down as <name|filename>content; for each part, then ! and any failure. */
static const struct {
	const char *body, *expected;
} cases[] = {
    {FILE_A "one\r\n" HEAD("name=\"other\"") "two" END, "<file|a>one;<other|->two;"},
    {"--B--\r\n", ""},
    {FILE_A END, "<file|a>;"},
    {FILE_A "--B--", "<file|a>;"},
    {FILE_A "\r\n\r\n" END, "<file|a>\r\n\r\n;"},
    {"--B\r\n\r\nno headers" END, "<-|->no headers;"},
    {"preamble\r\n--Bx\r\n" FILE_A "x" END "epilogue\r\n--B\r\n", "<file|a>x;"},
    {"--B \t\r\n" DISPOSITION "name=a\r\n\r\nx\r\n--B-- ", "<a|->x;"},
    {FILE_A "\r\r\n\r\n-\r\n--\r\n--C\n--B\r\n--Bx\r\n--B-x--B--\r" END,
	"<file|a>\r\r\n\r\n-\r\n--\r\n--C\n--B\r\n--Bx\r\n--B-x--B--\r;"},
    {FILE_A "--Bx" END, "<file|a>--Bx;"},
    {FILE_A "\r\n--B-" END, "<file|a>\r\n--B-;"},
    {"--B\n" DISPOSITION "name=a\n\nx\r\n--B\n\ny\n--B--\n", "<a|->x\r;<-|->y;"},
    {"--B\r\ncontent-disposition:form-data;\r\n\tNAME=a\r\nX: y\r\n\r\nx" END, "<a|->x;"},

    {HEAD("filename=\"d/\xc3\xa9 %41;b\"") END, "<-|d/\xc3\xa9 %41;b>;"},
    {HEAD("filename=\"a\\\\b\\\"c\\d\"") END, "<-|a\\b\"c\\d>;"},
    {HEAD("filename=plain; filename*=UTF-8'en'%C3%A9%2Fx;") END, "<-|\xc3\xa9/x>;"},

    {"", "!invalid multipart body: no line holds the boundary that Content-Type names"},
    {"--B\r\nContent-Disp", AT_1 "it ends before its closing boundary"},
    {FILE_A "cut", "<file|a>cut" AT_1 "it ends before its closing boundary"},
    {FILE_A "x\r\n--B-", "<file|a>x" AT_1 "it ends before its closing boundary"},
    {FILE_A "x\r\n--B--junk", "<file|a>x" AT_1 "text follows a boundary on its line"},
    {FILE_A "x\r\n--B y\r\n", "<file|a>x" AT_1 "text follows a boundary on its line"},
    {"--B\r\nnonsense\r\n\r\n" END, AT_1 "a header has no colon"},
    {"--B\r\nContent-Transfer-Encoding: base64\r\n\r\n" END,
	AT_1 "Content-Transfer-Encoding is not binary"},
    {HEAD("name=\"a") END,
	AT_1 "cannot read the name in 'form-data; name=\"a': a quote is not closed"},
    {HEAD("name=a; name=b") END,
	AT_1 "cannot read the name in 'form-data; name=a; name=b': a parameter is given twice"},
    {HEAD("name*=utf-8''a%00") END,
	AT_1 "cannot read the name in 'form-data; name*=utf-8''a%00': a value holds a NUL"},
};

static int
on_begin(void *record, const char *name, const char *filename, struct error *error)
{
	(void)error;
	buf_printf(record, "<%s|%s>", name != NULL ? name : "-", filename != NULL ? filename : "-");
	return 0;
}

static int
on_content(void *record, struct span content, struct error *error)
{
	(void)error;
	buf_add(record, content.data, content.len);
	return 0;
}

static int
on_end(void *record, struct error *error)
{
	(void)error;
	buf_add_char(record, ';');
	return 0;
}

static const struct multipart_handler recorder = {on_begin, on_content, on_end};

/* Feeds `first` bytes and then `step` at a time, each piece from an allocation of its own. */
static void
check_parse(const char *type, struct span body, size_t first, size_t step, const char *expected)
{
	struct buf record = {0};
	struct error error;
	struct multipart *parser = multipart_new(type, &recorder, &record, &error);
	int result = 0;

	for (size_t len = first; result == 0 && body.len > 0; len = step) {
		len = min_size(len, body.len);
		char *piece = memcpy(xmalloc(max_size(len, 1)), body.data, len);
		result = multipart_add(parser, (struct span){piece, len}, &error);
		span_advance(&body, len);
		free(piece);
	}
	if (result != 0 || multipart_finish(parser, &error) != 0)
		buf_printf(&record, "!%s", error.message);
	if (strcmp(buf_text(&record), expected) != 0)
		ck_abort_msg("split at %zu, then every %zu: %s", first, step, buf_text(&record));
	multipart_free(parser);
	buf_free(&record);
}

START_TEST(the_result_is_the_same_wherever_the_body_is_split)
{
	struct span body = span_of(cases[_i].body);

	for (size_t first = 0; first <= body.len; first++) {
		for (size_t step = 1; step <= 8; step++)
			check_parse(TYPE, body, first, step, cases[_i].expected);
		check_parse(TYPE, body, first, body.len, cases[_i].expected);
	}
}
END_TEST

START_TEST(random_fragments_of_the_delimiter_stay_content)
{
	const char delimiter[] = "\r\n--a long boundary, with (odd) characters: 0123456789";
	char *type = xasprintf("multipart/mixed; charset=x; Boundary=\"%s\"", delimiter + 4);
	struct buf body = {0}, expected = {0};
	unsigned seed = (unsigned)_i;

	for (int part = 0; part < 3; part++) {
		buf_printf(&body, "%s\r\n\r\n", delimiter);
		buf_add_text(&expected, "<-|->");
		for (int fragment = 0; fragment < 8; fragment++) {
			size_t len = (size_t)rand_r(&seed) % (sizeof delimiter - 1);

			buf_add(&body, delimiter, len);
			buf_add(&expected, delimiter, len);
		}
		buf_add_char(&expected, ';');
	}
	buf_printf(&body, "%s--", delimiter);
	for (size_t first = 0; first < body.len; first++)
		check_parse(type, buf_span(&body), first, 1 + first % 97, buf_text(&expected));
	buf_free(&body);
	buf_free(&expected);
	free(type);
}
END_TEST

START_TEST(a_content_type_needs_a_boundary)
{
	char *too_long = xasprintf("multipart/mixed; boundary=%0201d", 0);
	const char *types[] = {"multipart/mixed", "multipart/mixed; boundary=\"\"",
	    "multipart/mixed; boundary", "multipart/mixed; boundary*=utf-8''a%0Ab", too_long};
	struct error error;

	for (size_t i = 0; i < countof(types); i++) {
		ck_assert_ptr_null(multipart_new(types[i], &recorder, NULL, &error));
		ck_assert_int_eq(error.code, ERROR_INVALID_ARGUMENT);
	}
	free(too_long);
}
END_TEST

START_TEST(the_headers_of_a_part_are_bounded)
{
	char *body = xasprintf("--B\r\nX: %040000d", 0);

	check_parse(TYPE, span_of(body), 0, 1000,
	    "!the headers of part 1 are over the limit of 32768 bytes");
	free(body);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("multipart");
	TCase *tests = tcase_create("multipart");

	tcase_add_loop_test(
	    tests, the_result_is_the_same_wherever_the_body_is_split, 0, countof(cases));
	tcase_add_loop_test(tests, random_fragments_of_the_delimiter_stay_content, 0, 10);
	tcase_add_test(tests, a_content_type_needs_a_boundary);
	tcase_add_test(tests, the_headers_of_a_part_are_bounded);
	suite_add_tcase(suite, tests);
	return suite;
}
