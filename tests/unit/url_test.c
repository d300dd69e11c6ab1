#include <check.h>

#include "http/client/url.h"

static const struct {
	const char *text, *ip;
	uint16_t port;
	const char *authority, *target;
} good[] = {
    {"http://192.0.2.1/logs", "192.0.2.1", 80, "192.0.2.1", "/logs"},
    {"HTTP://localhost:8080", "127.0.0.1", 8080, "localhost:8080", "/"},
    {"http://[::1]:9/a/b?c=d#e", "::1", 9, "[::1]:9", "/a/b?c=d"},
    {"http://[::1]?q", "::1", 80, "[::1]", "/?q"},
};

START_TEST(reads_a_url)
{
	struct url url;
	struct error error;

	ck_assert_int_eq(url_parse(&url, good[_i].text, &error), 0);
	ck_assert_str_eq(url.ip, good[_i].ip);
	ck_assert_uint_eq(url.port, good[_i].port);
	ck_assert_uint_eq(ntohs(url.address.v4.sin_port), good[_i].port);
	ck_assert_str_eq(url.authority, good[_i].authority);
	ck_assert_str_eq(url.target, good[_i].target);
}

static const char *const bad[] = {"", "http://", "192.0.2.1/logs", "https://192.0.2.1/",
    "http://collector/", "http://192.0.2.1:0/", "http://192.0.2.1:65536/", "http://192.0.2.1:x/",
    "http://[::1", "http://[::1]80/", "http://::1/", "http://me@192.0.2.1/", "http://192.0.2.1/a b",
    "http://192.0.2.1/\r\nX: y"};

START_TEST(refuses_the_rest)
{
	struct url url;
	struct error error;

	ck_assert_int_eq(url_parse(&url, bad[_i], &error), -1);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("url");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, reads_a_url, 0, countof(good));
	tcase_add_loop_test(tests, refuses_the_rest, 0, countof(bad));
	suite_add_tcase(suite, tests);
	return suite;
}
