/* Each of these breaks one contract, and so must end in abort. */
#include <check.h>
#include <signal.h>

#include "base/async_lock.h"
#include "base/worker.h"
#include "host/volumes/volumes.h"
#include "http/request.h"
#include "rpc/call.h"

static struct http_request *
answered_request(void)
{
	struct http_request *request = request_new(NULL, NULL, NULL);

	http_reply_empty(request, 204);
	return request;
}

static struct rpc_call *
ended_call(void)
{
	struct rpc_call *call = xcalloc(1, sizeof *call);

	call_set_state(call, CALL_WITH_SERVICE);
	rpc_finish(call);
	return call;
}

static void
end_a_request_twice(void)
{
	http_abort(answered_request());
}

static void
write_to_an_ended_request(void)
{
	http_output(answered_request());
}

static void
read_while_a_read_is_unanswered(void)
{
	struct http_request *request = request_new(NULL, NULL, NULL);

	http_read(request);
	http_read(request);
}

static void
end_a_call_twice(void)
{
	rpc_finish(ended_call());
}

static void
send_on_an_ended_call(void)
{
	rpc_send(ended_call(), NULL);
}

static void
use_the_loop(struct work *work)
{
	static struct task task;

	(void)work;
	task_cancel(&task);
}

static void
submit_work_twice(void)
{
	static struct work work;

	work_submit_file(&work, "", NULL, use_the_loop, use_the_loop);
	work_submit_file(&work, "", NULL, use_the_loop, use_the_loop);
}

static void
use_the_loop_from_a_worker(void)
{
	static struct work work;

	workers_start();
	work_submit_file(&work, "", NULL, use_the_loop, use_the_loop);
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void
overlap_two_mounts(void)
{
	/* No worker is started, so the first mount stays at its first step. */
	static const struct volume volume = {"127.0.0.1:/unused", "/nonexistent/volume"};

	volumes_mount(&volume, 1, "", NULL, NULL);
	volumes_mount(&volume, 1, "", NULL, NULL);
}

static void
release_a_free_lock(void)
{
	static struct async_lock lock = ASYNC_LOCK_INIT(lock);

	async_lock_release(&lock);
}

static void (*const breaches[])(void) = {end_a_request_twice, write_to_an_ended_request,
    read_while_a_read_is_unanswered, end_a_call_twice, send_on_an_ended_call, submit_work_twice,
    use_the_loop_from_a_worker, overlap_two_mounts, release_a_free_lock};

START_TEST(a_breach_aborts)
{
	breaches[_i]();
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("contracts");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test_raise_signal(tests, a_breach_aborts, SIGABRT, 0, countof(breaches));
	suite_add_tcase(suite, tests);
	return suite;
}
