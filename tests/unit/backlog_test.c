#include <check.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/limits.h"
#include "process/backlog.h"

#define MODEL_BYTES (4 * MIB)

static char model[MODEL_BYTES];
static bool model_is_stderr[MODEL_BYTES];

static void
check_against_model(const struct backlog *backlog)
{
	for (uint64_t position = backlog->start; position < backlog->end;) {
		struct backlog_run run = backlog_at(backlog, position);

		if (run.bytes.len == 0 ||
		    memcmp(run.bytes.data, model + position, run.bytes.len) != 0 ||
		    memchr(model_is_stderr + position, !run.is_stderr, run.bytes.len) != NULL)
			ck_abort_msg("wrong at position %zu", (size_t)position);
		position += run.bytes.len;
	}
}

START_TEST(random_additions_and_drops_match_a_plain_array)
{
	struct backlog backlog = {0};
	unsigned seed = (unsigned)_i;
	size_t start = 0, end = 0;

	while (end + BACKLOG_CHUNK_BYTES < MODEL_BYTES) {
		size_t len = 1 + (size_t)rand_r(&seed) % (rand_r(&seed) % 2 ? 20 : 50000);
		bool is_stderr = _i > 0 && rand_r(&seed) % 2;

		for (size_t i = end; i < end + len; i++) {
			model[i] = (char)rand_r(&seed);
			model_is_stderr[i] = is_stderr;
		}
		backlog_add(&backlog, (struct backlog_run){{model + end, len}, is_stderr});
		end += len;
		start = max_size(start, end - min_size(end, PROCESS_OUTPUT_BYTES));
		if (rand_r(&seed) % 150 == 0) {
			start += (size_t)rand_r(&seed) % (end - start + 1);
			backlog_drop_before(&backlog, start);
		}
		ck_assert(backlog.start == start && backlog.end == end);
		check_against_model(&backlog);
	}
	backlog_drop_before(&backlog, backlog.end);
	ck_assert_uint_eq(backlog_memory(&backlog), 0);
}
END_TEST

START_TEST(the_seam_of_the_ring_splits_no_write)
{
	struct backlog backlog = {0};

	backlog_add(&backlog, (struct backlog_run){{model, PROCESS_OUTPUT_BYTES - 1}, false});
	backlog_add(&backlog, (struct backlog_run){span_of("é"), false});
	ck_assert(span_is(backlog_at(&backlog, PROCESS_OUTPUT_BYTES - 1).bytes, "é"));
	backlog_drop_before(&backlog, backlog.end);
}
END_TEST

START_TEST(the_budget_knows_of_all_its_memory)
{
	struct backlog backlog = {0};

	ck_assert(budget_take(budget_total()));
	backlog_add(&backlog, (struct backlog_run){span_of("hi"), false});
	ck_assert_uint_eq(budget_excess(), 64);
	backlog_add(&backlog, (struct backlog_run){{model, MODEL_BYTES}, true});
	ck_assert_uint_eq(budget_excess(), PROCESS_OUTPUT_BYTES + PROCESS_OUTPUT_BYTES / 8);
	backlog_drop_before(&backlog, backlog.end);
	ck_assert_uint_eq(budget_excess(), 0);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("backlog");
	TCase *cases = tcase_create("backlog");

	tcase_add_loop_test(cases, random_additions_and_drops_match_a_plain_array, 0, 4);
	tcase_add_test(cases, the_seam_of_the_ring_splits_no_write);
	tcase_add_test(cases, the_budget_knows_of_all_its_memory);
	suite_add_tcase(suite, cases);
	return suite;
}
