#include <check.h>

#include "base/buf.h"
#include "base/limits.h"
#include "host/init/init_request.h"

static struct buf body;
static struct init_request request;
static struct error error;

static int
parse(const char *text)
{
	buf_add_text(&body, text);
	return init_request_parse(&request, body.data, body.len, &error);
}

static void
tear_down(void)
{
	init_request_free(&request);
	buf_free(&body);
}

START_TEST(reads_every_field)
{
	ck_assert_int_eq(0,
	    parse("{\"timestamp\":\"1970-01-01T01:00:07.000000005+01:00\",\"accessToken\":\"t\","
		  "\"envVars\":{\"A\":\"1\",\"B\":null},\"hyperloopIP\":\"192.0.2.1\","
		  "\"defaultUser\":\"u\",\"DEFAULTWORKDIR\":\"/w\",\"caBundle\":\"a\\nb\","
		  "\"volumeMounts\":[{\"nfs_target\":\"h:/v\",\"path\":\"/p\",\"x\":[]},{}],"
		  "\"lifecycleID\":\"l\",\"cpuCount\":-3,\"thaw\":\"skip\",\"new\":{\"a\":1}}"));
	ck_assert(request.has_timestamp && request.has_variables && request.has_cpu_count);
	ck_assert_int_eq(request.timestamp.tv_sec, 7);
	ck_assert_int_eq(request.timestamp.tv_nsec, 5);
	ck_assert_str_eq(request.token, "t");
	ck_assert_uint_eq(request.variable_count, 2);
	ck_assert_str_eq(request.variables[0].value, "1");
	ck_assert_str_eq(request.variables[1].value, "");
	ck_assert_str_eq(request.hyperloop_ip, "192.0.2.1");
	ck_assert_str_eq(request.user, "u");
	ck_assert_str_eq(request.workdir, "/w");
	ck_assert_str_eq(request.ca_bundle, "a\nb");
	ck_assert_uint_eq(request.volume_count, 2);
	ck_assert_str_eq(request.volumes[0].target, "h:/v");
	ck_assert_str_eq(request.volumes[0].path, "/p");
	ck_assert_str_eq(request.volumes[1].path, "");
	ck_assert_str_eq(request.lifecycle_id, "l");
	ck_assert_int_eq(request.cpu_count, -3);
	ck_assert(request.skips_thaw);
}

static const char *const empty_bodies[] = {"", " \n", "null", "{}", "{\"thaw\":\"inline\"}",
    "{\"accessToken\":null,\"envVars\":null,\"timestamp\":null,\"cpuCount\":null}"};

START_TEST(null_is_absent)
{
	ck_assert_int_eq(parse(empty_bodies[_i]), 0);
	ck_assert_ptr_null(request.token);
	ck_assert(!request.has_variables && !request.has_timestamp && !request.has_cpu_count);
	ck_assert(!request.skips_thaw);
}

static const char *const bad_bodies[] = {"[]", "{", "{} {}", "{\"accessToken\":\"\"}",
    "{\"accessToken\":\"a\\\\b\"}", "{\"accessToken\":\"\\u0061\"}", "{\"accessToken\":1}",
    "{\"timestamp\":\"yesterday\"}", "{\"timestamp\":5}", "{\"envVars\":[]}",
    "{\"envVars\":{\"A\":1}}", "{\"envVars\":{\"A\":\"\\u0000\"}}", "{\"cpuCount\":1.5}",
    "{\"volumeMounts\":{}}", "{\"volumeMounts\":[1]}", "{\"thaw\":true}"};

START_TEST(refuses_a_bad_body)
{
	ck_assert_int_eq(parse(bad_bodies[_i]), -1);
	ck_assert_int_eq(error.code, ERROR_INVALID_ARGUMENT);
}

START_TEST(bounds_the_volumes)
{
	buf_add_text(&body, "{\"volumeMounts\":[");
	for (int i = 1; i < INIT_MAX_VOLUMES + _i; i++)
		buf_add_text(&body, "{},");
	ck_assert_int_eq(parse("{}]}"), -_i);
	ck_assert_uint_eq(request.volume_count, INIT_MAX_VOLUMES);
}

START_TEST(bounds_the_variables)
{
	buf_add_text(&body, "{\"envVars\":{");
	for (int i = 0; i < INIT_MAX_VARIABLES; i++)
		buf_add_text(&body, "\"\":\"\",");
	ck_assert_int_eq(parse("\"\":\"\"}}"), -1);
	ck_assert_str_eq(error.message, "envVars is over the limit of 65536 entries");
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("init_request");
	TCase *tests = tcase_create("all");

	tcase_add_checked_fixture(tests, NULL, tear_down);
	tcase_add_test(tests, reads_every_field);
	tcase_add_loop_test(tests, null_is_absent, 0, countof(empty_bodies));
	tcase_add_loop_test(tests, refuses_a_bad_body, 0, countof(bad_bodies));
	tcase_add_loop_test(tests, bounds_the_volumes, 0, 2);
	tcase_add_test(tests, bounds_the_variables);
	suite_add_tcase(suite, tests);
	return suite;
}
