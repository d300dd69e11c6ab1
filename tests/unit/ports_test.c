/* The rules that depend on the order of scans, with stand-ins for the scanner and the kernel. */

#include <arpa/inet.h>
#include <check.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/loop.h"
#include "ports/ports.h"
#include "ports/scanner.h"
#include "ports/steering.h"
#include "sandbox/activity.h"

static struct scanner_observer *observer;
static unsigned second_looks, demanded_scans;
static uint64_t scan_time_ms, next_look_ms;
static uint16_t port;

void
scanner_add(struct scanner_observer *added)
{
	observer = added;
}

void
scanner_note_activity(void)
{
}

void
scanner_hurry(void)
{
}

void
scanner_look_again(uint64_t due_ms)
{
	second_looks++;
	next_look_ms = due_ms;
}

uint64_t
scanner_began_ms(void)
{
	return scan_time_ms;
}

bool
scanner_scan_now(void)
{
	demanded_scans++;
	observer->on_scan((struct listeners){0});
	return true;
}

bool
scanner_is_slow(void)
{
	return false;
}

bool
steering_prepare(UNUSED const struct listener *outside)
{
	return true;
}

int
steering_errnum(void)
{
	return EPERM;
}

int
steering_add(UNUSED const struct listener *entrance, UNUSED int fd)
{
	ck_abort();
}

void
steering_remove(UNUSED const struct listener *entrance)
{
}

static struct listener
listener_at(const char *address)
{
	struct listener listener = {.port = port, .is_ipv6_only = true};

	ck_assert_int_eq(inet_pton(AF_INET6, address, &listener.address), 1);
	return listener;
}

static void
scan(const struct listener *items, size_t count)
{
	observer->on_scan((struct listeners){items, count});
}

/* A first scan, and then the one that it asks for. */
static void
scan_twice(const struct listener *items, size_t count)
{
	scan(items, count);
	scan_time_ms = next_look_ms;
	scan(items, count);
}

static void
set_up(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET};
	socklen_t size = sizeof address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct error error;

	ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
	ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
	close(fd);
	port = ntohs(address.sin_port);
	ck_assert_int_eq(ports_start("127.0.0.2", &error), 0);
	ports_allow(true);
	scan_time_ms = clock_ms();
}

START_TEST(an_ipv6_only_listener_needs_a_second_scan)
{
	struct listener server = listener_at("::");

	scan(&server, 1);
	ck_assert_int_eq(ports_status(&server), PORT_UNDECIDED);
	ck_assert_uint_eq(second_looks, 1);
	ck_assert_uint_gt(next_look_ms, scan_time_ms + PORTS_TWIN_WAIT_MS);
	scan_twice(&server, 1);
	ck_assert_int_eq(ports_status(&server), PORT_FORWARDED);
}
END_TEST

START_TEST(a_twin_makes_the_forward_needless)
{
	struct listener both[] = {listener_at("::"), listener_at("::ffff:0.0.0.0")};

	scan(both, 1);
	scan(both, 2);
	ck_assert_int_eq(ports_status(&both[0]), PORT_NOT_FORWARDED);
}
END_TEST

START_TEST(the_best_server_wins_in_any_order)
{
	struct listener servers[] = {listener_at("::1"), listener_at("::ffff:127.0.0.9"),
	    listener_at("::ffff:127.0.0.1"), listener_at("::1"), listener_at("::ffff:127.0.0.9")};

	scan_twice(servers + _i, 3);
	ck_assert_int_eq(ports_status(&servers[0]), PORT_NOT_FORWARDED);
	ck_assert_int_eq(ports_status(&servers[1]), PORT_NOT_FORWARDED);
	ck_assert_int_eq(ports_status(&servers[2]), PORT_FORWARDED);
}
END_TEST

START_TEST(a_start_or_end_costs_a_scan_only_while_a_port_is_held)
{
	struct listener server = listener_at("::1");

	activity_note_start_or_end();
	ck_assert_uint_eq(demanded_scans, 0);
	scan_twice(&server, 1);
	activity_note_start_or_end();
	ck_assert_int_eq(ports_status(&server), PORT_NOT_FORWARDED);
	activity_note_start_or_end();
	ck_assert_uint_eq(demanded_scans, 1);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("ports");
	TCase *rules = tcase_create("rules");

	tcase_add_checked_fixture(rules, set_up, NULL);
	tcase_add_test(rules, an_ipv6_only_listener_needs_a_second_scan);
	tcase_add_test(rules, a_twin_makes_the_forward_needless);
	tcase_add_loop_test(rules, the_best_server_wins_in_any_order, 0, 3);
	tcase_add_test(rules, a_start_or_end_costs_a_scan_only_while_a_port_is_held);
	suite_add_tcase(suite, rules);
	return suite;
}
