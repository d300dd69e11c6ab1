#include <check.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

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

static pthread_barrier_t all_running;
static pthread_key_t departure;
static sem_t departed;

static void
note_departure(void *semaphore)
{
	sem_post(semaphore);
}

static void
meet_the_others(struct work *work)
{
	(void)work;
	pthread_setspecific(departure, &departed);
	pthread_barrier_wait(&all_running);
}

/* On musl each trims the heap as it goes. Under a sanitizer, two in glibc's trim would crash. */
START_TEST(workers_can_leave_at_the_same_moment)
{
	static struct work works[32];

	pthread_barrier_init(&all_running, NULL, countof(works));
	pthread_key_create(&departure, note_departure);
	sem_init(&departed, 0, 0);
	workers_start();
	for (size_t i = 0; i < countof(works); i++)
		work_submit_file(&works[i], "", NULL, meet_the_others, count);
	run_until_done(countof(works));
	for (size_t i = 0; i < countof(works); i++)
		ck_assert_int_eq(sem_wait(&departed), 0);
}
END_TEST

static sigset_t worker_mask;

static void
note_mask(struct work *work)
{
	(void)work;
	pthread_sigmask(SIG_BLOCK, NULL, &worker_mask);
}

START_TEST(a_sanitizer_can_report_a_fault_in_a_worker)
{
	static struct work work;

	workers_start();
	work_submit_host(&work, note_mask, count);
	run_until_done(1);
	ck_assert(sigismember(&worker_mask, SIGTERM));
	ck_assert(!sigismember(&worker_mask, SIGSEGV));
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
	tcase_add_test(tests, workers_can_leave_at_the_same_moment);
	tcase_add_test(tests, a_sanitizer_can_report_a_fault_in_a_worker);
	tcase_add_test(tests, a_background_job_runs_only_the_newest_of_what_waited);
	suite_add_tcase(suite, tests);
	return suite;
}
