#include <check.h>

#include "base/limits.h"
#include "http/client/fetch_response.h"

#define OK "HTTP/1.1 200 OK\r\n"

static struct error error;

/* Feeds the text in pieces of one size, and then the end of the connection if it is to close. */
static int
feed(struct fetch_response *response, struct span text, size_t size, bool closes)
{
	int outcome = 0;

	while (outcome == 0 && (text.len > 0 || closes)) {
		struct span piece = {text.data, min_size(size, text.len)};

		outcome = fetch_response_add(response, piece, &error);
		span_advance(&text, piece.len);
	}
	return outcome;
}

static const struct {
	const char *text;
	bool closes;
	int status;
	const char *body;
} good[] = {
    {OK "content-length: 5\r\n\r\nhello, and more", false, 200, "hello"},
    {"HTTP/1.1 200 \r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n", false, 200, ""},
    {OK "Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", false, 200, "hello"},
    {"HTTP/1.0 404 Not Found\r\n\r\ngone", true, 404, "gone"},
    {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", false, 204, ""},
};

START_TEST(reads_each_framing_however_it_is_split)
{
	for (size_t size = 1; size <= strlen(good[_i].text); size++) {
		struct fetch_response response = {0};

		ck_assert_int_eq(feed(&response, span_of(good[_i].text), size, good[_i].closes), 1);
		ck_assert_int_eq(response.status, good[_i].status);
		ck_assert_str_eq(buf_text(&response.body), good[_i].body);
		fetch_response_free(&response);
	}
}

static const struct {
	const char *text, *cause;
} bad[] = {
    {"", "cut short"},
    {OK, "cut short"},
    {OK "Content-Length: 5\r\n\r\nhell", "cut short"},
    {OK "Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n", "cut short"},
    {"SSH-2.0-OpenSSH\r\n\r\n", "malformed head"},
    {OK "Content-Length: -1\r\n\r\n", "malformed length"},
    {OK "Transfer-Encoding: gzip\r\n\r\n", "transfer coding"},
    {OK "Transfer-Encoding: chunked\r\n\r\nzz\r\n", "malformed chunk"},
};

START_TEST(names_what_is_wrong)
{
	struct fetch_response response = {0};

	ck_assert_int_eq(feed(&response, span_of(bad[_i].text), 7, true), -1);
	ck_assert_msg(strstr(error.message, bad[_i].cause) != NULL, "%s", error.message);
	fetch_response_free(&response);
}

START_TEST(is_bounded)
{
	static const char filler[FETCH_RESPONSE_BYTES];
	struct fetch_response response = {0};

	ck_assert_int_eq(feed(&response, span_of(OK "\r\n"), 4096, false), 0);
	ck_assert_int_eq(feed(&response, (struct span){filler, sizeof filler}, 4096, false), -1);
	ck_assert_int_eq(error.code, ERROR_RESOURCE_EXHAUSTED);
	fetch_response_free(&response);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("fetch_response");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, reads_each_framing_however_it_is_split, 0, countof(good));
	tcase_add_loop_test(tests, names_what_is_wrong, 0, countof(bad));
	tcase_add_test(tests, is_bounded);
	suite_add_tcase(suite, tests);
	return suite;
}
