/* What responses hold for clients that do not read, in a guest with little memory. */
#include <check.h>
#include <sys/sysinfo.h>

#include "base/budget.h"
#include "base/limits.h"
#include "http/request.h"

static unsigned long ram_mib = 256;

int
sysinfo(struct sysinfo *info)
{
	*info = (struct sysinfo){.totalram = ram_mib, .mem_unit = MIB};
	return 0;
}

static void
ignore(UNUSED struct http_request *request)
{
}

static struct http_request *
stalled_response(size_t bytes)
{
	static const struct http_transport transport = {ignore, ignore, .abort = request_detach};
	struct http_request *request = request_new(&transport, NULL, NULL);

	http_start(request, 200, HTTP_LENGTH_UNKNOWN);
	buf_reserve(http_output(request), bytes);
	http_output(request)->len = bytes;
	uv_run(uv_default_loop(), UV_RUN_NOWAIT);
	return request;
}

START_TEST(past_the_budget_those_that_have_waited_longest_are_cut_off)
{
	struct http_request *requests[70];

	for (size_t i = 0; i < countof(requests); i++)
		requests[i] = stalled_response(MIB);
	for (size_t i = 0; i < countof(requests); i++)
		ck_assert(http_client_has_left(requests[i]) == (i < 6));
	for (size_t i = 0; i < countof(requests); i++) {
		request_detach(requests[i]);
		http_abort(requests[i]);
	}
	uv_run(uv_default_loop(), UV_RUN_NOWAIT);
	ck_assert(budget_take(64 * MIB));
	ck_assert_uint_eq(budget_excess(), 0);
}
END_TEST

static const size_t ram_and_budget[][2] = {{128, 64}, {300, 75}, {480, 96}, {2048, 256}};

START_TEST(the_budget_follows_the_memory)
{
	ram_mib = ram_and_budget[_i][0];
	ck_assert_uint_eq(budget_total(), ram_and_budget[_i][1] * MIB);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("unsent");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, past_the_budget_those_that_have_waited_longest_are_cut_off);
	tcase_add_loop_test(tests, the_budget_follows_the_memory, 0, countof(ram_and_budget));
	suite_add_tcase(suite, tests);
	return suite;
}
