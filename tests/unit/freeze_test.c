/* The start gate and the freezer's timers, without cgroups and on a clock that the test moves. */
#include <check.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "host/freeze/freeze_state.h"
#include "host/freeze/init_thaw.h"
#include "process/registry.h"
#include "spawn/start_gate.h"

enum answer {
	WAITING,
	ADMITTED,
	REFUSED,
};

struct start {
	struct start_gate_pass pass;
	enum answer answer;
};

static int64_t now_ms;
static struct freeze_result last_result;
static int openings;

/* Takes the place of the C library's, for libuv too. */
int
clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	if (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_MONOTONIC_COARSE)
		return (int)syscall(SYS_clock_gettime, clock_id, tp);
	*tp = (struct timespec){now_ms / 1000, now_ms % 1000 * 1000000};
	return 0;
}

/* As at a restore: the loop has not run meanwhile. */
static void
jump(int64_t ms)
{
	now_ms += ms;
	for (int turn = 0; turn < 4; turn++)
		uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

static void
pass_time(int64_t ms)
{
	for (; ms > 1000; ms -= 1000)
		jump(1000);
	jump(ms);
}

/* Check times each test by the same clock, and cannot count an hour. */
static void
rewind_clock(void)
{
	now_ms = 0;
}

static void
on_answer(struct start_gate_pass *pass, const struct error *refusal)
{
	ck_assert(refusal == NULL || refusal->code == ERROR_UNAVAILABLE);
	container_of(pass, struct start, pass)->answer = refusal == NULL ? ADMITTED : REFUSED;
}

static enum answer
enter(struct start *start)
{
	*start = (struct start){0};
	start_gate_enter(&start->pass, on_answer);
	return start->answer;
}

static bool
can_start(void)
{
	struct start start;

	enter(&start);
	start_gate_leave(&start.pass);
	return start.answer == ADMITTED;
}

static void
on_frozen(void *context, const struct freeze_result *result)
{
	(void)context;
	last_result = *result;
	async_lock_release(&freeze_state_lock);
}

static void
begin_freeze(struct async_lock_waiter *waiter)
{
	static const struct freeze_plan plan;

	(void)waiter;
	freeze_state_freeze(&plan, on_frozen, NULL);
}

static void
freeze(void)
{
	static struct async_lock_waiter waiter;

	async_lock_acquire(&freeze_state_lock, &waiter, begin_freeze);
	pass_time(0);
}

static void
on_opened(void)
{
	openings++;
}

START_TEST(a_freeze_waits_for_a_start_and_then_refuses_those_it_held)
{
	struct start inside, held;

	ck_assert_int_eq(enter(&inside), ADMITTED);
	freeze();
	ck_assert_int_eq(enter(&held), WAITING);
	ck_assert_uint_eq(last_result.requested, 0);
	start_gate_leave(&inside.pass);
	pass_time(0);
	ck_assert_uint_eq(last_result.requested, 2);
	ck_assert_int_eq(held.answer, REFUSED);
}

START_TEST(a_freeze_that_gives_up_admits_only_starts_that_still_wait)
{
	struct start stuck, early, late, abandoned;

	enter(&stuck);
	freeze();
	enter(&early);
	pass_time(200);
	ck_assert_int_eq(early.answer, REFUSED);
	enter(&late);
	enter(&abandoned);
	start_gate_leave(&abandoned.pass);
	pass_time(49);
	ck_assert_int_eq(late.answer, WAITING);
	pass_time(1);
	ck_assert_uint_eq(last_result.failed, 2);
	ck_assert_int_eq(late.answer, ADMITTED);
	ck_assert_int_eq(abandoned.answer, WAITING);
	start_gate_leave(&stuck.pass);
	start_gate_leave(&late.pass);
}

START_TEST(the_watchdog_thaws_ten_minutes_after_the_latest_freeze)
{
	freeze();
	pass_time(599999);
	freeze();
	pass_time(599999);
	ck_assert(!can_start());
	pass_time(1);
	ck_assert(can_start());
}

START_TEST(the_watchdog_does_not_count_a_jump_of_the_clock)
{
	static const int64_t jumps[] = {3600000, FREEZE_WATCHDOG_MS / 2 - 1};

	freeze();
	pass_time(FREEZE_WATCHDOG_MS / 2);
	jump(jumps[_i]);
	pass_time(FREEZE_WATCHDOG_MS / 2 - 2000);
	ck_assert(!can_start());
	pass_time(2000);
	ck_assert(can_start());
	rewind_clock();
}

START_TEST(an_unseen_ending_does_not_count_a_jump_of_the_clock)
{
	const struct ending ending = {.words = xstrdup("exit status 0")};

	process_restore_ending(
	    process_new(7, NULL, false), ending, false, PROCESS_UNSEEN_ENDING_MS);
	jump(3600000);
	pass_time(PROCESS_UNSEEN_ENDING_MS - 2000);
	ck_assert_ptr_nonnull(registry_find_pid(7));
	pass_time(2000);
	ck_assert_ptr_null(registry_find_pid(7));
	rewind_clock();
}

START_TEST(an_adopted_freeze_holds_the_gate_and_has_a_watchdog)
{
	freeze_state_adopt(NULL, 0);
	start_gate_when_open(on_opened);
	pass_time(FREEZE_WATCHDOG_MS - 1);
	ck_assert(!can_start());
	ck_assert_int_eq(openings, 0);
	pass_time(1);
	ck_assert(can_start());
	ck_assert_int_eq(openings, 1);
}

START_TEST(a_rescue_gives_way_to_a_freeze_that_was_ahead_of_it)
{
	struct async_lock_waiter ahead = {0};

	async_lock_acquire(&freeze_state_lock, &ahead, begin_freeze);
	freeze_state_rescue("this is a test");
	pass_time(0);
	ck_assert(!can_start());
}

START_TEST(unobserved_thaws_are_forgotten_when_told_and_at_a_freeze)
{
	init_thaw_count_unobserved();
	init_thaw_count_unobserved();
	ck_assert_uint_eq(init_thaw_take_unobserved(), 2);
	ck_assert_uint_eq(init_thaw_take_unobserved(), 0);
	init_thaw_count_unobserved();
	freeze();
	init_thaw_count_unobserved();
	ck_assert_uint_eq(init_thaw_take_unobserved(), 1);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("freezer");
	TCase *tests = tcase_create("freezer");

	tcase_add_test(tests, a_freeze_waits_for_a_start_and_then_refuses_those_it_held);
	tcase_add_test(tests, a_freeze_that_gives_up_admits_only_starts_that_still_wait);
	tcase_add_test(tests, the_watchdog_thaws_ten_minutes_after_the_latest_freeze);
	tcase_add_loop_test(tests, the_watchdog_does_not_count_a_jump_of_the_clock, 0, 2);
	tcase_add_test(tests, an_unseen_ending_does_not_count_a_jump_of_the_clock);
	tcase_add_test(tests, an_adopted_freeze_holds_the_gate_and_has_a_watchdog);
	tcase_add_test(tests, a_rescue_gives_way_to_a_freeze_that_was_ahead_of_it);
	tcase_add_test(tests, unobserved_thaws_are_forgotten_when_told_and_at_a_freeze);
	suite_add_tcase(suite, tests);
	return suite;
}
