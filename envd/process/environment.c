#include "process/environment.h"

#include "sandbox/defaults.h"
#include "sandbox/presets.h"

/* PATH, HOME, USER and LOGNAME; and one for the shell. */
#define OTHER_VARIABLES (4 + 1)

void
environment_set(struct environment *environment, const char *name, const char *value)
{
	char **slot = table_get(&environment->slots, name, strlen(name));

	if (slot == NULL) {
		slot = &environment->entries[environment->slots.count];
		table_put(&environment->slots, name, strlen(name), slot);
	}
	*slot = arena_alloc(environment->arena, strlen(name) + sizeof "=" + strlen(value));
	stpcpy(stpcpy(stpcpy(*slot, name), "="), value);
	if (strcmp(name, "PATH") == 0)
		environment->is_path_chosen = value[0] != '\0';
}

const char *
environment_get(const struct environment *environment, const char *name)
{
	char **slot = table_get(&environment->slots, name, strlen(name));

	return slot != NULL ? *slot + strlen(name) + 1 : "";
}

int
environment_build(struct environment *environment, const struct user *user,
    const Process__ProcessConfig *config, struct arena *arena, struct error *error)
{
	const char *path = getenv("PATH");
	size_t default_count, preset_count;
	const struct variable *presets = presets_variables(&preset_count);
	const struct variable *defaults = defaults_variables(&default_count);

	for (size_t i = 0; i < config->n_envs; i++) {
		const char *name = config->envs[i]->key;

		if (name[0] == '\0' || strchr(name, '=') != NULL) {
			/* What follows the sign may be a value, and errors are logged. */
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "the name of the variable '%.*s' is empty or holds '='",
			    (int)strcspn(name, "="), name);
		}
	}

	size_t most = OTHER_VARIABLES + preset_count + default_count + config->n_envs;
	*environment = (struct environment){
	    .arena = arena, .entries = arena_alloc(arena, (most + 1) * sizeof(char *))};
	if (path != NULL)
		environment_set(environment, "PATH", path);
	environment->is_path_chosen = false;
	environment_set(environment, "HOME", user->home);
	environment_set(environment, "USER", user->name);
	environment_set(environment, "LOGNAME", user->name);
	for (size_t i = 0; i < preset_count; i++) {
		if (presets_apply_to(presets[i].name, user))
			environment_set(environment, presets[i].name, presets[i].value);
	}
	for (size_t i = 0; i < default_count; i++)
		environment_set(environment, defaults[i].name, defaults[i].value);
	for (size_t i = 0; i < config->n_envs; i++)
		environment_set(environment, config->envs[i]->key, config->envs[i]->value);
	return 0;
}
