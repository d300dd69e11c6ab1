#include <check.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/log.h"
#include "host/logs/log_export.h"

/* So large that what a record has besides its message makes no difference to how many fit. */
#define MESSAGE_BYTES (100 * KIB)
#define RECORDS 200

static int flushes_done;

static void
count_flush(struct log_flush *flush)
{
	(void)flush;
	flushes_done++;
}

static void
flush_twice(uint64_t first_limit_ms, uint64_t second_limit_ms)
{
	struct log_flush first, second;

	log_export_flush(&first, first_limit_ms, count_flush);
	log_export_flush(&second, second_limit_ms, count_flush);
	ck_assert_int_eq(flushes_done, 0);
	while (flushes_done < 2)
		uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

/* Plays a collector on loopback, and returns the number in the first message that it gets. */
static long
collect_first(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t len = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), peer = -1;
	char url[32], start[512] = "";

	ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, len), 0);
	ck_assert_int_eq(listen(listener, 1), 0);
	ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &len), 0);
	snprintf(url, sizeof url, "http://127.0.0.1:%u", ntohs(address.sin_port));
	log_export_direct(url, "sandbox", "template");

	while (
	    recv(peer, start, sizeof start - 1, MSG_DONTWAIT | MSG_PEEK) < (int)sizeof start - 1) {
		uv_run(uv_default_loop(), UV_RUN_NOWAIT);
		if (peer < 0)
			peer = accept(listener, NULL, NULL);
	}
	close(peer);
	close(listener);
	ck_assert_ptr_nonnull(strchr(start, '#'));
	return strtol(strchr(start, '#') + 1, NULL, 10);
}

static void
log_number(int number)
{
	log_message(LOG_LEVEL_INFO, "envd", "#%-*d", (int)MESSAGE_BYTES, number);
}

START_TEST(a_full_queue_drops_the_oldest)
{
	log_export_start();
	for (int i = 0; i < RECORDS; i++)
		log_number(i);
	ck_assert_int_eq(collect_first(), RECORDS - LOG_QUEUE_BYTES / MESSAGE_BYTES);
}

START_TEST(with_no_collector_a_flush_just_empties_the_queue)
{
	log_export_start();
	log_number(1);
	flush_twice(UINT32_MAX, _i == 0 ? 0 : UINT32_MAX);
	log_number(2);
	ck_assert_int_eq(collect_first(), 2);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("log_export");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, a_full_queue_drops_the_oldest);
	tcase_add_loop_test(tests, with_no_collector_a_flush_just_empties_the_queue, 0, 2);
	suite_add_tcase(suite, tests);
	return suite;
}
