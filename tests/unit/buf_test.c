#include <check.h>
#include <errno.h>

#include "base/arena.h"
#include "base/budget.h"
#include "base/buf.h"
#include "base/limits.h"
#include "base/table.h"

static bool
budget_is_untouched(void)
{
	if (!budget_take(budget_total()))
		return false;
	budget_give(budget_total());
	return true;
}

START_TEST(a_buffer_grows_and_is_consumed)
{
	struct buf buf = {0};

	ck_assert_str_eq(buf_text(&buf), "");
	buf_add_u64(&buf, UINT64_MAX);
	buf_printf(&buf, "%1000s", "end");
	buf_consume(&buf, 18);
	ck_assert_uint_eq(buf.len, 1002);
	ck_assert_mem_eq(buf.data, "15  ", 4);
	ck_assert_str_eq(buf_text(&buf) + 999, "end");
	buf_free(&buf);
}
END_TEST

START_TEST(a_bound_is_exact_and_failure_sticks)
{
	struct buf buf = {.max = 5};
	struct error error;

	buf_add_text(&buf, "1234");
	buf_add_char(&buf, '5');
	ck_assert_int_eq(buf_check(&buf, "it", &error), 0);
	buf_add_char(&buf, '6');
	buf_consume(&buf, 3);
	buf_add_char(&buf, '7');
	ck_assert_str_eq(buf_text(&buf), "45");
	ck_assert_int_eq(buf_check(&buf, "it", &error), -1);
	ck_assert_int_eq(error.code, ERROR_RESOURCE_EXHAUSTED);
	ck_assert_str_eq(error.message, "it is over the limit of 5 bytes");
	buf_free(&buf);
	buf_add_char(&buf, '8');
	ck_assert_str_eq(buf_text(&buf), "8");
	buf_free(&buf);
}
END_TEST

START_TEST(a_spent_budget_stops_large_buffers_only)
{
	struct buf small = {.max = MIB}, large = {.max = MIB};

	ck_assert(budget_take(budget_total()));
	ck_assert_ptr_nonnull(buf_reserve(&small, BUDGET_EXEMPT_BYTES / 4));
	ck_assert_ptr_null(buf_reserve(&large, BUDGET_EXEMPT_BYTES * 2));
	ck_assert_int_eq(large.failed, BUF_NO_MEMORY);
	buf_free(&small);
	buf_free(&large);
	budget_give(budget_total());
}
END_TEST

START_TEST(a_charge_lasts_until_the_memory_is_freed)
{
	struct buf buf = {.max = MIB};
	struct arena arena = {0};

	ck_assert_ptr_nonnull(buf_reserve(&buf, MIB));
	buf.max = 0;
	ck_assert(!budget_is_untouched());
	buf_free(&buf);
	ck_assert(arena_charge(&arena, 1));
	ck_assert(!budget_is_untouched());
	arena_free(&arena);
	ck_assert(budget_is_untouched());
}
END_TEST

START_TEST(retained_memory_yields_to_what_is_taken)
{
	budget_retain(100);
	ck_assert(budget_take(budget_total() - 30));
	ck_assert_uint_eq(budget_excess(), 70);
}
END_TEST

START_TEST(a_table_keeps_keys_through_growth)
{
	static char values[1000];
	struct table table = {0};

	for (size_t i = 0; i < sizeof values; i++)
		ck_assert_ptr_null(table_put(&table, &i, sizeof i, &values[i]));
	for (size_t i = 0; i < sizeof values; i++) {
		ck_assert_ptr_eq(table_put(&table, &i, sizeof i, values), &values[i]);
		ck_assert_ptr_null(table_get(&table, &i, sizeof i - 1));
		ck_assert_ptr_eq(table_remove(&table, &i, sizeof i), values);
		ck_assert_ptr_null(table_get(&table, &i, sizeof i));
	}
	ck_assert_ptr_null(table.buckets);
}
END_TEST

START_TEST(a_long_error_keeps_its_cause)
{
	struct error error;

	error_sys(&error, ENOENT, "cannot open '%4000s'", "x");
	ck_assert_int_eq(error.code, ERROR_NOT_FOUND);
	ck_assert_mem_eq(error.message, "cannot open '", 13);
	ck_assert_str_eq(strchr(error.message, 'x'), "x': no such file or directory");
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("buf");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, a_buffer_grows_and_is_consumed);
	tcase_add_test(tests, a_bound_is_exact_and_failure_sticks);
	tcase_add_test(tests, a_spent_budget_stops_large_buffers_only);
	tcase_add_test(tests, a_charge_lasts_until_the_memory_is_freed);
	tcase_add_test(tests, retained_memory_yields_to_what_is_taken);
	tcase_add_test(tests, a_table_keeps_keys_through_growth);
	tcase_add_test(tests, a_long_error_keeps_its_cause);
	suite_add_tcase(suite, tests);
	return suite;
}
