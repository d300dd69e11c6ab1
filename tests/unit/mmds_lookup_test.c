#include <check.h>

#include "host/mmds/mmds_lookup.h"

START_TEST(reads_a_document)
{
	char text[] = "{\"instanceID\":\"i\",\"envid\":\"e\",\"more\":[{}],\"address\":null,"
		      "\"accessTokenHash\":\"h\"}\n";
	struct mmds_document document;
	struct error error;

	ck_assert_int_eq(mmds_document_parse(&document, text, strlen(text), &error), 0);
	ck_assert_str_eq(document.sandbox_id, "i");
	ck_assert_str_eq(document.template_id, "e");
	ck_assert_str_eq(document.log_address, "");
	ck_assert_str_eq(document.token_hash, "h");
}

static char bad[][32] = {"", "Resource not found: /.", "[]", "{\"envID\":1}", "{\"envID\":\"e\""};

START_TEST(refuses_anything_else)
{
	struct mmds_document document;
	struct error error;

	ck_assert_int_eq(mmds_document_parse(&document, bad[_i], strlen(bad[_i]), &error), -1);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("mmds_lookup");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, reads_a_document);
	tcase_add_loop_test(tests, refuses_anything_else, 0, countof(bad));
	suite_add_tcase(suite, tests);
	return suite;
}
