#include <check.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/limits.h"
#include "process/registry.h"

static struct process *
add_ending(pid_t pid, bool is_seen, uint64_t keep_ms, size_t output_len)
{
	static const char zeros[PROCESS_OUTPUT_BYTES];
	struct process *process = process_new(pid, NULL, false);

	backlog_add(&process->output.backlog, (struct backlog_run){{zeros, output_len}, false});
	process->output.sent = is_seen ? output_len : 0;
	process_restore_ending(process, (struct ending){.words = xstrdup("x")}, is_seen, keep_ms);
	return process;
}

/* Takes all of the budget that is free, and one byte more. */
static void
squeeze(void)
{
	for (size_t step = budget_total(); step > 0; step /= 2) {
		while (budget_take(step)) {
			if (budget_excess() > 0) {
				budget_give(step);
				break;
			}
		}
	}
	ck_assert(budget_take(1));
	while (budget_excess() > 0)
		uv_run(uv_default_loop(), UV_RUN_NOWAIT);
	/* What was forgotten is freed on the next turn. */
	uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

START_TEST(endings_expire_in_order_of_their_time)
{
	add_ending(10, false, PROCESS_UNSEEN_ENDING_MS, 0);
	add_ending(11, false, 1, 0);
	while (registry_find_pid(11) != NULL)
		uv_run(uv_default_loop(), UV_RUN_ONCE);
	ck_assert_ptr_nonnull(registry_find_pid(10));
}
END_TEST

START_TEST(an_ending_that_is_seen_has_less_time)
{
	struct process *process = add_ending(10, false, PROCESS_UNSEEN_ENDING_MS, 0);
	uint64_t before = clock_ms();

	registry_mark_seen(process);
	ck_assert_uint_ge(process->forget_at_ms, before + PROCESS_SEEN_ENDING_MS);
	ck_assert_uint_le(process->forget_at_ms, clock_ms() + PROCESS_SEEN_ENDING_MS);
}
END_TEST

START_TEST(history_goes_first_and_unseen_endings_last)
{
	add_ending(10, false, PROCESS_UNSEEN_ENDING_MS, MIB);
	add_ending(11, true, PROCESS_SEEN_ENDING_MS, MIB);

	squeeze();
	ck_assert_uint_eq(backlog_memory(&registry_find_pid(11)->output.backlog), 0);
	squeeze();
	ck_assert_ptr_null(registry_find_pid(11));
	ck_assert_uint_eq(backlog_memory(&registry_find_pid(10)->output.backlog), MIB);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("registry");
	TCase *cases = tcase_create("registry");

	tcase_add_test(cases, endings_expire_in_order_of_their_time);
	tcase_add_test(cases, an_ending_that_is_seen_has_less_time);
	tcase_add_test(cases, history_goes_first_and_unseen_endings_last);
	suite_add_tcase(suite, cases);
	return suite;
}
