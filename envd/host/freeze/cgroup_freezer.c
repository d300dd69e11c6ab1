#include "host/freeze/cgroup_freezer.h"

#include "base/loop.h"
#include "spawn/cgroup.h"
#include "spawn/own_cgroup.h"

#define SETTLE_POLL_MS 2

static const enum cgroup_kind workload[] = {CGROUP_USER, CGROUP_PTYS};

struct freeze_pass {
	const struct freeze_plan *plan;
	struct cgroup_list *record;
	bool is_record_fresh;
	struct cgroup_list unsettled;
	struct freeze_result *result;
};

static int
set_frozen(const char *cgroup, bool is_frozen, struct error *error)
{
	return cgroup_write(cgroup, "cgroup.freeze", is_frozen ? "1" : "0", error);
}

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
is_in_effect(bool is_known_frozen)
{
	struct error unreadable;

	for (size_t i = 0; i < countof(workload) && !is_known_frozen; i++)
		is_known_frozen = cgroup_is_settled(cgroup_name(workload[i]), &unreadable) > 0;
	return is_known_frozen;
}

static void
renew_record(struct freeze_pass *pass)
{
	struct cgroup_list all;
	struct error unreadable;

	cgroup_list_free(pass->record);
	cgroup_walk(&all, &unreadable);
	for (size_t i = 0; i < all.count; i++) {
		const char *path = all.paths[i];

		if (!is_protected(path) && cgroup_is_requested(path, &unreadable) > 0)
			cgroup_list_add(pass->record, path);
	}
	cgroup_list_free(&all);
	pass->is_record_fresh = true;
	pass->result->is_truncated = all.is_truncated;
}

/* The guest's cgroups come and go; ours should not. */
static void
count_failure(struct freeze_pass *pass, const char *path, const struct error *error)
{
	if (cgroup_has_vanished(error) && !is_workload(path))
		pass->result->vanished++;
	else
		pass->result->failed++;
}

static void
request_freeze(struct freeze_pass *pass, const char *path)
{
	struct error error;

	if (set_frozen(path, true, &error) != 0) {
		count_failure(pass, path, &error);
		return;
	}
	pass->result->requested++;
	cgroup_list_add(&pass->unsettled, path);
}

static void
visit(struct freeze_pass *pass, const char *path)
{
	struct error unreadable;

	pass->result->visited++;
	if (cgroup_is_open(path) || is_workload(path) || cgroup_list_has(pass->record, path))
		return;
	if (cgroup_is_allowlisted(path)) {
		pass->result->allowlisted++;
	} else if (pass->is_record_fresh && cgroup_is_requested(path, &unreadable) > 0) {
		/* The guest has frozen it since the walk. */
		cgroup_list_add(pass->record, path);
	} else {
		request_freeze(pass, path);
	}
}

static void
freeze_hierarchy(struct freeze_pass *pass)
{
	struct cgroup_list open = {0}, children = {0};
	struct error error;

	cgroup_list_open(&open);
	for (size_t i = 0; i < open.count; i++) {
		if (cgroup_list_children(&children, open.paths[i], &error) != 0 &&
		    !cgroup_has_vanished(&error))
			pass->result->failed++;
	}
	for (size_t i = 0; i < min_size(children.count, pass->plan->max_cgroups); i++)
		visit(pass, children.paths[i]);
	if (children.count > pass->plan->max_cgroups)
		pass->result->is_truncated = true;
	cgroup_list_free(&children);
	cgroup_list_free(&open);
}

static void
drop_settled(struct freeze_pass *pass)
{
	struct cgroup_list remaining = {0};
	struct error error;

	for (size_t i = 0; i < pass->unsettled.count; i++) {
		const char *path = pass->unsettled.paths[i];
		int settled = cgroup_is_settled(path, &error);

		if (settled < 0)
			count_failure(pass, path, &error);
		else if (settled)
			pass->result->frozen++;
		else
			cgroup_list_add(&remaining, path);
	}
	cgroup_list_free(&pass->unsettled);
	pass->unsettled = remaining;
}

static void
wait_until_settled(struct freeze_pass *pass)
{
	uint64_t start = clock_ms();

	for (;;) {
		drop_settled(pass);
		pass->result->wait_ms = clock_ms() - start;
		if (pass->unsettled.count == 0 || pass->plan->is_given_up ||
		    pass->result->wait_ms >= pass->plan->wait_ms)
			break;
		uv_sleep(SETTLE_POLL_MS);
	}
	pass->result->not_frozen = pass->unsettled.count;
}

void
cgroup_freezer_freeze(const struct freeze_plan *plan, bool is_known_frozen,
    struct cgroup_list *record, struct freeze_result *result)
{
	struct freeze_pass pass = {.plan = plan, .record = record, .result = result};
	uint64_t start = clock_ms();

	/* While a freeze is in effect, the guest's own cannot be told from ours. */
	if (!is_in_effect(is_known_frozen))
		renew_record(&pass);
	for (size_t i = 0; i < countof(workload); i++)
		request_freeze(&pass, cgroup_name(workload[i]));

	/* A daemon that does not know where it is might freeze itself. */
	result->is_hierarchy = plan->is_hierarchy && own_cgroup_path() != NULL;
	if (result->is_hierarchy)
		freeze_hierarchy(&pass);
	result->pre_frozen = record->count;
	result->sweep_ms = clock_ms() - start;

	if (plan->wait_ms > 0)
		wait_until_settled(&pass);
	cgroup_list_free(&pass.unsettled);
}

static int
thaw_tree(const struct cgroup_list *record, struct error *error)
{
	struct cgroup_list all;
	struct error failure;
	int result = cgroup_walk(&all, error);

	for (size_t i = 0; i < all.count; i++) {
		const char *path = all.paths[i];

		if (cgroup_is_on_chain(path) || cgroup_list_has(record, path))
			continue;
		int status = cgroup_is_requested(path, &failure);
		if (status > 0)
			status = set_frozen(path, false, &failure);
		if (status < 0 && !cgroup_has_vanished(&failure)) {
			*error = failure;
			result = -1;
		}
	}
	cgroup_list_free(&all);
	return result;
}

int
cgroup_freezer_thaw(
    bool is_known_frozen, const struct cgroup_list *record, bool *can_start, struct error *error)
{
	bool was_in_effect = is_in_effect(is_known_frozen);
	int result = 0;

	*can_start = true;
	for (size_t i = 0; i < countof(workload); i++) {
		if (set_frozen(cgroup_name(workload[i]), false, error) == 0)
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
cgroup_freezer_audit(struct json_writer *json)
{
	size_t frozen = 0, escaped = 0, violations = 0;
	struct cgroup_list all;
	struct error unreadable;

	cgroup_walk(&all, &unreadable);
	/* The first is the root, which cannot be frozen. */
	for (size_t i = 1; i < all.count; i++) {
		int settled = cgroup_is_settled(all.paths[i], &unreadable);

		if (is_protected(all.paths[i]))
			violations += settled > 0;
		else if (settled > 0)
			frozen++;
		else if (settled == 0)
			escaped++;
	}
	json_begin_object(json, NULL);
	json_put_uint(json, "visited", all.count);
	json_put_uint(json, "frozen", frozen);
	json_put_uint(json, "escaped", escaped);
	json_put_uint(json, "violations", violations);
	json_put_bool(json, "truncated", all.is_truncated);
	json_end_object(json);
	cgroup_list_free(&all);
}
