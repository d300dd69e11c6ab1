#include "sandbox/defaults.h"

#include "base/arena.h"

static struct {
	char *user, *workdir;
	struct variable *variables;
	size_t count;
	struct arena arena; /* holds the variables and their text */
} defaults;

const char *
defaults_user(void)
{
	return defaults.user;
}

const char *
defaults_workdir(void)
{
	return defaults.workdir;
}

static void
replace_text(char **stored, const char *text)
{
	if (text == NULL || text[0] == '\0')
		return;
	char *copy = xstrdup(text);
	free(*stored);
	*stored = copy;
}

void
defaults_set_user(const char *user)
{
	replace_text(&defaults.user, user);
}

void
defaults_set_workdir(const char *workdir)
{
	replace_text(&defaults.workdir, workdir);
}

const struct variable *
defaults_variables(size_t *count)
{
	*count = defaults.count;
	return defaults.variables;
}

/* Orders pointers into one array by name, and within a name puts the winner first. */
static int
compare_assignments(const void *left, const void *right)
{
	const struct variable *a = *(const struct variable *const *)left;
	const struct variable *b = *(const struct variable *const *)right;
	int by_name = strcmp(a->name, b->name);

	if (by_name != 0)
		return by_name;
	if (a->is_system != b->is_system)
		return a->is_system ? -1 : 1;
	return (a < b) - (a > b);
}

/* Stores the winner for each name. The assignments may point into the old set. */
void
defaults_restore_variables(const struct variable *assignments, size_t count)
{
	const struct variable **order = xcalloc(count, sizeof(struct variable *));
	struct arena old = defaults.arena;

	for (size_t i = 0; i < count; i++)
		order[i] = &assignments[i];
	qsort((void *)order, count, sizeof(struct variable *), compare_assignments);

	defaults.arena = (struct arena){0};
	defaults.variables = arena_alloc(&defaults.arena, count * sizeof *assignments);
	defaults.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (i > 0 && strcmp(order[i]->name, order[i - 1]->name) == 0)
			continue;
		defaults.variables[defaults.count++] = (struct variable){
		    .name = arena_strdup(&defaults.arena, order[i]->name),
		    .value = arena_strdup(&defaults.arena, order[i]->value),
		    .is_system = order[i]->is_system,
		};
	}
	arena_free(&old);
	free((void *)order);
}

/* New user variables displace all the old ones; a system variable displaces only its namesake. */
static void
merge(const struct variable *added, size_t added_count, bool is_system)
{
	struct variable *assignments = xcalloc(defaults.count + added_count, sizeof *assignments);
	size_t count = 0;

	for (size_t i = 0; i < defaults.count; i++) {
		if (is_system || defaults.variables[i].is_system)
			assignments[count++] = defaults.variables[i];
	}
	for (size_t i = 0; i < added_count; i++)
		assignments[count++] = (struct variable){added[i].name, added[i].value, is_system};
	defaults_restore_variables(assignments, count);
	free(assignments);
}

bool
defaults_set_system_variable(const char *name, const char *value)
{
	for (size_t i = 0; i < defaults.count; i++) {
		const struct variable *old = &defaults.variables[i];

		if (old->is_system && strcmp(old->name, name) == 0 &&
		    strcmp(old->value, value) == 0)
			return false;
	}
	merge(&(struct variable){.name = name, .value = value}, 1, true);
	return true;
}

void
defaults_replace_user_variables(const struct variable *variables, size_t count)
{
	merge(variables, count, false);
}
