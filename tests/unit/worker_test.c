#include <check.h>
#include <semaphore.h>

#include "base/limits.h"
#include "base/loop.h"
#include "base/worker.h"

static sem_t release;
static size_t done_count;

static void
get_stuck(struct work *work)
{
	(void)work;
	sem_wait(&release);
}

static void
do_nothing(struct work *work)
{
	(void)work;
}

static void
count(struct work *work)
{
	(void)work;
	done_count++;
}

static void
run_until_done(size_t wanted)
{
	while (done_count < wanted)
		uv_run(uv_default_loop(), UV_RUN_ONCE);
}

START_TEST(stuck_work_holds_up_no_other)
{
	static struct work stuck[WORKERS_MAX + 10], quick, host;
	size_t submitted = 0;

	sem_init(&release, 0, 0);
	/* The first few wait for threads to be allowed. */
	while (submitted < 3)
		work_submit_file(&stuck[submitted++], "", NULL, get_stuck, count);
	workers_start();
	while (submitted < WORKERS_MAX - 1)
		work_submit_file(&stuck[submitted++], "", NULL, get_stuck, count);
	work_submit_file(&quick, "", NULL, do_nothing, count);
	run_until_done(1);

	while (submitted < countof(stuck))
		work_submit_file(&stuck[submitted++], "", NULL, get_stuck, count);
	work_submit_host(&host, do_nothing, count);
	run_until_done(2);
	ck_assert_uint_eq(workers_pending(), countof(stuck));

	for (size_t i = 0; i < countof(stuck); i++)
		sem_post(&release);
	run_until_done(2 + countof(stuck));
	ck_assert_uint_eq(workers_pending(), 0);
}
END_TEST

static struct buf requests_done;

static int
run_request(struct span request, struct error *error)
{
	return span_is(request, "bad") ? error_set(error, ERROR_INTERNAL, "failed") : 0;
}

static void
note_request(struct span request, const struct error *failure)
{
	buf_printf(
	    &requests_done, "%s:%s ", request.data, failure != NULL ? failure->message : "ok");
	done_count++;
}

START_TEST(a_background_job_runs_only_the_newest_of_what_waited)
{
	struct background_job job = {WORK_LANE_HOST, .run = run_request, .done = note_request};

	workers_start();
	background_job_request(&job, span_of("bad"));
	background_job_request(&job, span_of("replaced"));
	background_job_request(&job, span_of("new"));
	background_job_append(&job, span_of("est"));
	run_until_done(2);
	ck_assert_str_eq(buf_text(&requests_done), "bad:failed newest:ok ");
	ck_assert(!background_job_cancel(&job));
	buf_free(&requests_done);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("worker");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, stuck_work_holds_up_no_other);
	tcase_add_test(tests, a_background_job_runs_only_the_newest_of_what_waited);
	suite_add_tcase(suite, tests);
	return suite;
}
