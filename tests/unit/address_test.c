#include <arpa/inet.h>
#include <check.h>

#include "base/address.h"

static struct address address;
static struct error error;

static const char *
host_of(const char *text, enum address_use use)
{
	static char ip[INET6_ADDRSTRLEN];

	ck_assert_int_eq(address_parse(&address, text, use, &error), 0);
	if (address.name.any.sa_family == AF_INET)
		return inet_ntop(AF_INET, &address.name.v4.sin_addr, ip, sizeof ip);
	return inet_ntop(AF_INET6, &address.name.v6.sin6_addr, ip, sizeof ip);
}

START_TEST(tcp_hosts)
{
	ck_assert_str_eq(host_of("tcp:10.0.0.1:80", ADDRESS_TO_LISTEN), "10.0.0.1");
	ck_assert_uint_eq(address_tcp_port(&address), 80);
	ck_assert_str_eq(host_of("tcp:[::1]:65535", ADDRESS_TO_LISTEN), "::1");
	ck_assert_uint_eq(address_tcp_port(&address), 65535);
	ck_assert_str_eq(host_of("tcp:localhost:1", ADDRESS_TO_LISTEN), "127.0.0.1");
	ck_assert_str_eq(host_of("tcp::1", ADDRESS_TO_LISTEN), "::");
	ck_assert_str_eq(host_of("tcp::1", ADDRESS_TO_CONNECT), "127.0.0.1");
}
END_TEST

START_TEST(unix_and_vsock)
{
	ck_assert_int_eq(address_parse(&address, "unix:/a:1", ADDRESS_TO_LISTEN, &error), 0);
	ck_assert_str_eq(address.name.local.sun_path, "/a:1");
	ck_assert_int_eq(address_parse(&address, "vsock:70000", ADDRESS_TO_LISTEN, &error), 0);
	ck_assert_uint_eq(address.name.vsock.svm_cid, VMADDR_CID_ANY);
	ck_assert_uint_eq(address.name.vsock.svm_port, 70000);
	ck_assert_uint_eq(address_tcp_port(&address), 0);
	ck_assert_int_eq(address_parse(&address, "vsock:3:5", ADDRESS_TO_CONNECT, &error), 0);
	ck_assert_uint_eq(address.name.vsock.svm_cid, 3);
}
END_TEST

static const char *const wrong[] = {"", "80", "localhost:80", "tcp:80", "tcp:host:80", "tcp::65536",
    "tcp:1.2.3.4:", "tcp:[]:1", "tcp:]:1", "unix:", "vsock:", "vsock:x:1", "udp::1"};

START_TEST(a_wrong_one_is_named)
{
	ck_assert_int_eq(address_parse(&address, wrong[_i], ADDRESS_TO_LISTEN, &error), -1);
	ck_assert_ptr_nonnull(strstr(error.message, wrong[_i]));
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("address");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, tcp_hosts);
	tcase_add_test(tests, unix_and_vsock);
	tcase_add_loop_test(tests, a_wrong_one_is_named, 0, countof(wrong));
	suite_add_tcase(suite, tests);
	return suite;
}
