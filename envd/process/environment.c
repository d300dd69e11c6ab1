#include "process/environment.h"

#include "base/table.h"
#include "sandbox/defaults.h"
#include "sandbox/presets.h"

/* PATH, HOME, USER and LOGNAME. */
#define BASIC_VARIABLES 4

struct environment {
	struct arena *arena;
	struct table slots; /* by name */
	char **entries;
	size_t count;
};

static void
set(struct environment *environment, const char *name, const char *value)
{
	size_t name_len = strlen(name), value_len = strlen(value);
	char **slot = table_get(&environment->slots, name, name_len);

	if (slot == NULL) {
		slot = &environment->entries[environment->count++];
		table_put(&environment->slots, name, name_len, slot);
	}
	*slot = arena_alloc(environment->arena, name_len + sizeof "=" + value_len);
	stpcpy(stpcpy(stpcpy(*slot, name), "="), value);
}

static void
set_presets(struct environment *environment, const struct user *user, const char *const *presets,
    size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t name_len = strcspn(presets[i], "=");
		const char *name = arena_copy(environment->arena, presets[i], name_len);

		if (presets_apply_to(name, user))
			set(environment, name, presets[i] + name_len + 1);
	}
}

char **
environment_build(const struct user *user, const Process__ProcessConfig *config,
    struct arena *arena, struct error *error)
{
	struct environment environment = {.arena = arena};
	const char *path = getenv("PATH");
	size_t default_count, preset_count;
	const char *const *presets = presets_variables(&preset_count);
	const struct variable *defaults = defaults_variables(&default_count);

	for (size_t i = 0; i < config->n_envs; i++) {
		const char *name = config->envs[i]->key;

		if (name[0] == '\0' || strchr(name, '=') != NULL) {
			/* What follows the sign may be a value, and errors are logged. */
			error_set(error, ERROR_INVALID_ARGUMENT,
			    "the name of the variable '%.*s' is empty or holds '='",
			    (int)strcspn(name, "="), name);
			return NULL;
		}
	}

	environment.entries = arena_alloc(arena,
	    (BASIC_VARIABLES + preset_count + default_count + config->n_envs + 1) * sizeof(char *));
	if (path != NULL)
		set(&environment, "PATH", path);
	set(&environment, "HOME", user->home);
	set(&environment, "USER", user->name);
	set(&environment, "LOGNAME", user->name);
	set_presets(&environment, user, presets, preset_count);
	for (size_t i = 0; i < default_count; i++)
		set(&environment, defaults[i].name, defaults[i].value);
	for (size_t i = 0; i < config->n_envs; i++)
		set(&environment, config->envs[i]->key, config->envs[i]->value);
	table_free(&environment.slots, NULL);
	return environment.entries;
}
