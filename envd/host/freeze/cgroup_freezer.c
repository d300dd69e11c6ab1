#include "host/freeze/cgroup_freezer.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "spawn/cgroup.h"
#include "spawn/own_cgroup.h"

#define SETTLE_POLL_MS 2

static const enum cgroup_kind workload[] = {CGROUP_USER, CGROUP_PTYS};

struct sweep {
	const struct sweep_plan *plan;
	struct cgroup_list *record;
	bool is_record_fresh;
	struct cgroup_list unsettled;
	struct sweep_result *result;
};

static bool
is_workload(const char *path)
{
	for (size_t i = 0; i < countof(workload); i++) {
		if (strcmp(path, cgroup_name(workload[i])) == 0)
			return true;
	}
	return false;
}

static bool
is_protected(const char *path)
{
	return cgroup_is_open(path) || cgroup_is_allowlisted(path);
}

static bool
is_in_effect(bool stands)
{
	struct error unreadable;

	for (size_t i = 0; i < countof(workload) && !stands; i++)
		stands = cgroup_is_settled(cgroup_name(workload[i]), &unreadable) > 0;
	return stands;
}

static void
renew_record(struct sweep *sweep)
{
	struct cgroup_walk walk;
	struct error unreadable;

	cgroup_list_free(sweep->record);
	cgroup_walk(&walk);
	for (size_t i = 0; i < walk.found.count; i++) {
		const char *path = walk.found.paths[i];

		if (!is_protected(path) && cgroup_is_requested(path, &unreadable) > 0)
			cgroup_list_add(sweep->record, path);
	}
	cgroup_list_sort(sweep->record);
	cgroup_list_free(&walk.found);
	sweep->is_record_fresh = true;
	sweep->result->is_truncated = walk.is_truncated;
}

/* The guest's cgroups come and go; ours should not. */
static void
count_failure(struct sweep *sweep, const char *path, const struct error *error)
{
	if (cgroup_has_vanished(error) && !is_workload(path))
		sweep->result->vanished++;
	else
		sweep->result->failed++;
}

static void
request_freeze(struct sweep *sweep, const char *path)
{
	struct error error;

	if (cgroup_request(path, true, &error) != 0) {
		count_failure(sweep, path, &error);
		return;
	}
	sweep->result->requested++;
	cgroup_list_add(&sweep->unsettled, path);
}

static void
visit(struct sweep *sweep, const char *path)
{
	struct error unreadable;

	sweep->result->visited++;
	if (cgroup_is_open(path) || is_workload(path) || cgroup_list_has(sweep->record, path))
		return;
	if (cgroup_is_allowlisted(path)) {
		sweep->result->allowlisted++;
	} else if (sweep->is_record_fresh && cgroup_is_requested(path, &unreadable) > 0) {
		/* The guest has frozen it since the walk. */
		cgroup_list_add(sweep->record, path);
		cgroup_list_sort(sweep->record);
	} else {
		request_freeze(sweep, path);
	}
}

static void
freeze_hierarchy(struct sweep *sweep)
{
	struct cgroup_list open = {0}, children = {0};
	struct error error;

	cgroup_list_open(&open);
	for (size_t i = 0; i < open.count; i++) {
		if (cgroup_list_children(&children, open.paths[i], &error) != 0 &&
		    !cgroup_has_vanished(&error))
			sweep->result->failed++;
	}
	for (size_t i = 0; i < min_size(children.count, sweep->plan->max_cgroups); i++)
		visit(sweep, children.paths[i]);
	if (children.count > sweep->plan->max_cgroups)
		sweep->result->is_truncated = true;
	cgroup_list_free(&children);
	cgroup_list_free(&open);
}

static void
drop_settled(struct sweep *sweep)
{
	struct cgroup_list remaining = {0};
	struct error error;

	for (size_t i = 0; i < sweep->unsettled.count; i++) {
		const char *path = sweep->unsettled.paths[i];
		int settled = cgroup_is_settled(path, &error);

		if (settled < 0)
			count_failure(sweep, path, &error);
		else if (settled)
			sweep->result->frozen++;
		else
			cgroup_list_add(&remaining, path);
	}
	cgroup_list_free(&sweep->unsettled);
	sweep->unsettled = remaining;
}

static void
wait_until_settled(struct sweep *sweep)
{
	uint64_t start = clock_ms();

	for (;;) {
		drop_settled(sweep);
		sweep->result->wait_ms = clock_ms() - start;
		if (sweep->unsettled.count == 0 || sweep->plan->is_given_up ||
		    sweep->result->wait_ms >= sweep->plan->wait_ms)
			break;
		uv_sleep(SETTLE_POLL_MS);
	}
	sweep->result->not_frozen = sweep->unsettled.count;
}

void
sweep_freeze(const struct sweep_plan *plan, bool stands, struct cgroup_list *record,
    struct sweep_result *result)
{
	struct sweep sweep = {.plan = plan, .record = record, .result = result};
	uint64_t start = clock_ms();

	/* While a freeze is in effect, the guest's own cannot be told from ours. */
	if (!is_in_effect(stands))
		renew_record(&sweep);
	for (size_t i = 0; i < countof(workload); i++)
		request_freeze(&sweep, cgroup_name(workload[i]));

	/* A daemon that does not know where it is might freeze itself. */
	result->is_hierarchy = plan->is_hierarchy && own_cgroup_path() != NULL;
	if (result->is_hierarchy)
		freeze_hierarchy(&sweep);
	result->pre_frozen = record->count;
	result->sweep_ms = clock_ms() - start;

	if (plan->wait_ms > 0)
		wait_until_settled(&sweep);
	cgroup_list_free(&sweep.unsettled);
}

static int
thaw_tree(const struct cgroup_list *record, struct error *error)
{
	struct cgroup_walk walk;
	struct error failure;
	int result = 0;

	cgroup_walk(&walk);
	for (size_t i = 0; i < walk.found.count; i++) {
		const char *path = walk.found.paths[i];

		if (cgroup_is_on_chain(path) || cgroup_list_has(record, path))
			continue;
		int status = cgroup_is_requested(path, &failure);
		if (status > 0)
			status = cgroup_request(path, false, &failure);
		if (status < 0 && !cgroup_has_vanished(&failure)) {
			*error = failure;
			result = -1;
		}
	}
	cgroup_list_free(&walk.found);

	if (walk.is_truncated)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "there are more cgroups than the limit of %d", FREEZE_CGROUPS_MAX);
	if (walk.has_failed) {
		*error = walk.error;
		return -1;
	}
	return result;
}

int
sweep_thaw(bool stands, const struct cgroup_list *record, bool *can_start, struct error *error)
{
	bool was_in_effect = is_in_effect(stands);
	int result = 0;

	*can_start = true;
	for (size_t i = 0; i < countof(workload); i++) {
		if (cgroup_request(cgroup_name(workload[i]), false, error) == 0)
			continue;
		result = -1;
		if (!cgroup_has_vanished(error))
			*can_start = false;
	}
	if (was_in_effect && thaw_tree(record, error) != 0)
		result = -1;
	return result;
}

void
sweep_audit(struct json_writer *json)
{
	size_t frozen = 0, escaped = 0, violations = 0;
	struct cgroup_walk walk;
	struct error unreadable;

	cgroup_walk(&walk);
	/* The first is the root, which cannot be frozen. */
	for (size_t i = 1; i < walk.found.count; i++) {
		int settled = cgroup_is_settled(walk.found.paths[i], &unreadable);

		if (is_protected(walk.found.paths[i]))
			violations += settled > 0;
		else if (settled > 0)
			frozen++;
		else if (settled == 0)
			escaped++;
	}
	json_begin_object(json, NULL);
	json_put_uint(json, "visited", walk.found.count);
	json_put_uint(json, "frozen", frozen);
	json_put_uint(json, "escaped", escaped);
	json_put_uint(json, "violations", violations);
	json_put_bool(json, "truncated", walk.is_truncated);
	json_end_object(json);
	cgroup_list_free(&walk.found);
}
