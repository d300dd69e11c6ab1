#include <check.h>

#include "base/budget.h"
#include "base/limits.h"
#include "filesystem/watch/event_queue.h"

#define CREATE FILESYSTEM__EVENT_TYPE__EVENT_TYPE_CREATE
#define WRITE FILESYSTEM__EVENT_TYPE__EVENT_TYPE_WRITE

static struct error error;

static int
add(struct event_queue *queue, Filesystem__EventType type, char *name)
{
	Filesystem__FilesystemEvent event = FILESYSTEM__FILESYSTEM_EVENT__INIT;

	event.type = type;
	event.name = name;
	return event_queue_add(queue, &event, &error);
}

static void
check_names(const struct event_queue *queue, const char *expected)
{
	Filesystem__FilesystemEvent *event;
	struct arena arena = {0};
	struct buf names = {0};

	for (size_t cursor = 0; (event = event_queue_read(queue, &cursor, &arena)) != NULL;)
		buf_add_text(&names, event->name);
	ck_assert_str_eq(buf_text(&names), expected);
	buf_free(&names);
	arena_free(&arena);
}

START_TEST(merges_only_a_write_that_repeats_an_unsent_one)
{
	struct event_queue queue = {0}, more = {0};

	add(&queue, CREATE, "a");
	add(&queue, CREATE, "a");
	add(&queue, WRITE, "b");
	check_names(&queue, "aab");
	event_queue_drop_first(&queue);
	event_queue_drop_first(&queue);
	add(&more, WRITE, "b");
	add(&more, WRITE, "c");
	ck_assert_int_eq(event_queue_append(&queue, &more, &error), 0);
	check_names(&queue, "bc");
	event_queue_drop_first(&queue);
	event_queue_drop_first(&queue);
	add(&queue, WRITE, "c");
	check_names(&queue, "c");
	event_queue_free(&queue);
}
END_TEST

START_TEST(a_few_events_fit_when_the_budget_is_spent)
{
	struct event_queue queue = {0};

	ck_assert(budget_take(budget_total()));
	while (add(&queue, CREATE, "f") == 0)
		continue;
	ck_assert_int_eq(error.code, ERROR_RESOURCE_EXHAUSTED);
	ck_assert(queue.count > 50 && queue.weight <= WATCH_EXEMPT_BYTES);
	event_queue_free(&queue);
}
END_TEST

START_TEST(a_full_queue_keeps_its_oldest_and_gives_all_its_memory_back)
{
	struct event_queue queue = {0}, more = {0};

	while (add(&queue, CREATE, "f") == 0)
		continue;
	size_t capacity = queue.count;
	event_queue_drop_first(&queue);
	add(&more, CREATE, "g");
	add(&more, CREATE, "h");
	ck_assert_int_eq(event_queue_append(&queue, &more, &error), -1);
	ck_assert_uint_eq(queue.count, capacity);
	while (queue.count > 2)
		event_queue_drop_first(&queue);
	check_names(&queue, "fg");
	event_queue_free(&queue);
	ck_assert(budget_take(budget_total()));
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("event_queue");
	TCase *tests = tcase_create("event_queue");

	tcase_add_test(tests, merges_only_a_write_that_repeats_an_unsent_one);
	tcase_add_test(tests, a_few_events_fit_when_the_budget_is_spent);
	tcase_add_test(tests, a_full_queue_keeps_its_oldest_and_gives_all_its_memory_back);
	suite_add_tcase(suite, tests);
	return suite;
}
