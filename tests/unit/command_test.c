/* Commands, and through them the spawner: on this kernel, and on one that lacks the newer calls. */

#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/loop.h"
#include "spawn/child.h"
#include "spawn/command.h"
#include "spawn/spawner.h"

#define REFUSE(call) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), \
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)

struct outcome {
	bool is_done, timed_out;
	int exit_code;
	struct error failure;
	size_t output_len;
	char output[64];
};

static sem_t spawner_is_ready;

static void *
note_readiness(void *unused)
{
	sem_post(&spawner_is_ready);
	return unused;
}

/* The test keeps its own thread, and runs the loop there. */
static void *
run_spawner(void *unused)
{
	spawner_serve(note_readiness, unused);
}

static void
start_spawner(bool refuse_newer_calls)
{
	struct sock_filter rules[] = {
	    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	    REFUSE(SYS_clone3),
	    REFUSE(SYS_close_range),
	    REFUSE(SYS_pidfd_open),
	    REFUSE(SYS_unshare),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = {countof(rules), rules};

	if (refuse_newer_calls) {
		ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
		ck_assert_int_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
	}
	sem_init(&spawner_is_ready, 0, 0);
	ck_assert_int_eq(pthread_create(&(pthread_t){0}, NULL, run_spawner, NULL), 0);
	sem_wait(&spawner_is_ready);
}

static void
on_done(void *context, const struct command_result *result)
{
	struct outcome *outcome = context;

	outcome->is_done = true;
	uv_stop(uv_default_loop());
	outcome->timed_out = result->timed_out;
	outcome->exit_code = result->exit_code;
	if (result->failure != NULL)
		outcome->failure = *result->failure;
	outcome->output_len = result->output.len;
	snprintf(outcome->output, sizeof outcome->output, "%.*s", SPAN_ARG(result->output));
}

static void
await(const struct outcome *outcome)
{
	while (!outcome->is_done)
		uv_run(uv_default_loop(), UV_RUN_ONCE);
	uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

static struct outcome
run(const char *script, uint64_t timeout_ms)
{
	struct outcome outcome = {0};

	command_run((const char *[]){"sh", "-c", script, NULL}, timeout_ms, on_done, &outcome);
	await(&outcome);
	return outcome;
}

START_TEST(a_command_reports_its_ending_and_output)
{
	start_spawner(_i);
	struct outcome outcome = run("echo out; echo oops >&2; exit 3", 30000);
	ck_assert_int_eq(outcome.exit_code, 3);
	ck_assert_str_eq(outcome.output, "out\n");
	ck_assert_str_eq(outcome.failure.message, "sh failed with exit status 3: oops");

	outcome = run("head -c 1000000 /dev/zero", 30000);
	ck_assert_int_eq(outcome.failure.code, ERROR_NONE);
	ck_assert_uint_eq(outcome.output_len, 16384);
}
END_TEST

START_TEST(a_command_inherits_no_descriptor)
{
	ck_assert_int_eq(dup2(STDERR_FILENO, 99), 99);
	start_spawner(_i);
	struct outcome outcome = run("test -e /proc/self/fd/99", 30000);
	ck_assert_int_eq(outcome.exit_code, 1);
}
END_TEST

START_TEST(a_timeout_kills_the_group)
{
	start_spawner(_i);
	struct outcome outcome = run("sleep 99 & echo $!; wait", 1000);
	ck_assert(outcome.timed_out);

	char path[64], byte;
	snprintf(path, sizeof path, "/proc/%ld/cmdline", strtol(outcome.output, NULL, 10));
	ck_assert_str_ne(path, "/proc/0/cmdline");
	/* A zombie has no command line. */
	int fd = open(path, O_RDONLY);
	while (pread(fd, &byte, 1, 0) > 0)
		poll(NULL, 0, 1);
}
END_TEST

START_TEST(a_write_reports_its_errno)
{
	struct outcome good = {0}, bad = {0};

	start_spawner(_i);
	command_write("/dev/null", "1", on_done, &good);
	command_write("/dev/full", "1", on_done, &bad);
	await(&good);
	await(&bad);
	ck_assert_int_eq(good.exit_code, 0);
	ck_assert_str_eq(bad.failure.message, "cannot write '/dev/full': no space left on device");
}
END_TEST

START_TEST(a_stranger_is_neither_signalled_nor_awaited)
{
	struct child *stranger = child_new(getpid());
	struct outcome outcome = {0};

	ck_assert_int_eq(child_signal_group(stranger, 0), -1);
	child_release(stranger);
	command_adopt(getpid(), on_done, &outcome);
	await(&outcome);
	ck_assert_int_eq(outcome.exit_code, -1);
}
END_TEST

START_TEST(a_failed_exec_leaves_all_as_it_was)
{
	struct placed_descriptor descriptors[12];
	const struct new_image image = {
	    "/nowhere", (char *[]){"nowhere", NULL}, descriptors, countof(descriptors)};
	struct error error;

	for (size_t i = 0; i < countof(descriptors); i++)
		descriptors[i] = (struct placed_descriptor){STDERR_FILENO, 200 + (int)i};
	signal(SIGPIPE, SIG_IGN);
	start_spawner(_i);
	/* A number that was left occupied would be the second attempt's failure. */
	for (int attempt = 0; attempt < 2; attempt++) {
		ck_assert_int_eq(spawner_exec(&image, &error), -1);
		ck_assert_int_eq(error.errnum, ENOENT);
	}
	ck_assert(signal(SIGPIPE, SIG_IGN) == SIG_IGN);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("command");
	TCase *cases = tcase_create("command");

	tcase_add_loop_test(cases, a_command_reports_its_ending_and_output, 0, 2);
	tcase_add_loop_test(cases, a_command_inherits_no_descriptor, 0, 2);
	tcase_add_loop_test(cases, a_timeout_kills_the_group, 0, 2);
	tcase_add_loop_test(cases, a_write_reports_its_errno, 0, 2);
	tcase_add_test(cases, a_stranger_is_neither_signalled_nor_awaited);
	tcase_add_loop_test(cases, a_failed_exec_leaves_all_as_it_was, 0, 2);
	suite_add_tcase(suite, cases);
	return suite;
}
