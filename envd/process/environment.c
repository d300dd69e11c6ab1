#include "process/environment.h"

#include "base/table.h"
#include "sandbox/defaults.h"
#include "sandbox/presets.h"

/* PATH, HOME, USER and LOGNAME; and what environment_add may bring. */
#define OTHER_VARIABLES (4 + 1)

struct builder {
	struct environment *environment;
	struct table slots; /* by name */
};

static char *
make_entry(struct arena *arena, const char *name, const char *value)
{
	char *entry = arena_alloc(arena, strlen(name) + sizeof "=" + strlen(value));

	stpcpy(stpcpy(stpcpy(entry, name), "="), value);
	return entry;
}

static void
set(struct builder *builder, const char *name, const char *value)
{
	struct environment *environment = builder->environment;
	char **slot = table_get(&builder->slots, name, strlen(name));

	if (slot == NULL) {
		slot = &environment->entries[environment->count++];
		table_put(&builder->slots, name, strlen(name), slot);
	}
	*slot = make_entry(environment->arena, name, value);
	if (strcmp(name, "PATH") == 0)
		environment->is_path_chosen = value[0] != '\0';
}

static void
set_presets(
    struct builder *builder, const struct user *user, const char *const *presets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t name_len = strcspn(presets[i], "=");
		const char *name = arena_copy(builder->environment->arena, presets[i], name_len);

		if (presets_apply_to(name, user))
			set(builder, name, presets[i] + name_len + 1);
	}
}

int
environment_build(struct environment *environment, const struct user *user,
    const Process__ProcessConfig *config, struct arena *arena, struct error *error)
{
	struct builder builder = {.environment = environment};
	const char *path = getenv("PATH");
	size_t default_count, preset_count;
	const char *const *presets = presets_variables(&preset_count);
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
		set(&builder, "PATH", path);
	environment->is_path_chosen = false;
	set(&builder, "HOME", user->home);
	set(&builder, "USER", user->name);
	set(&builder, "LOGNAME", user->name);
	set_presets(&builder, user, presets, preset_count);
	for (size_t i = 0; i < default_count; i++)
		set(&builder, defaults[i].name, defaults[i].value);
	for (size_t i = 0; i < config->n_envs; i++)
		set(&builder, config->envs[i]->key, config->envs[i]->value);
	table_free(&builder.slots, NULL);
	return 0;
}

const char *
environment_get(const struct environment *environment, const char *name)
{
	size_t len = strlen(name);

	for (char **entry = environment->entries; *entry != NULL; entry++) {
		if (strncmp(*entry, name, len) == 0 && (*entry)[len] == '=')
			return *entry + len + 1;
	}
	return NULL;
}

void
environment_add(struct environment *environment, const char *name, const char *value)
{
	environment->entries[environment->count++] = make_entry(environment->arena, name, value);
}
