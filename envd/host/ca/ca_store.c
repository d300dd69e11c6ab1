#include "host/ca/ca_store.h"

#include <dirent.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "fsutil/parents.h"
#include "host/ca/ca_state.h"

#define SOURCE_PREFIX "e2b-"
#define SOURCE_SUFFIX ".crt"
/* Where older daemons kept their one certificate. */
#define LEGACY_SOURCE "e2b-ca.crt"

static int
append_to_bundle(const char *path, const struct ca_state *state, struct error *error)
{
	struct buf bundle = {.max = INIT_FILE_BYTES};
	int result = file_read(path, &bundle, error);

	buf_add_char(&bundle, '\n');
	buf_add(&bundle, state->wanted.pem.data, state->wanted.pem.len);
	if (result == 0)
		result = buf_check(&bundle, path, error);
	if (result == 0)
		result = file_replace(path, buf_span(&bundle), 0644, error);
	buf_free(&bundle);
	return result;
}

static void
add_unowned_blocks(struct buf *out, struct span text, const struct ca_ids *owned)
{
	struct pem_block block;
	struct ca_id id;

	while (pem_next(&text, &block)) {
		if (ca_id_of(&block, &id) && ca_ids_have(owned, &id))
			continue;
		buf_add(out, block.text.data, block.text.len);
		buf_add_char(out, '\n');
	}
}

static int
rebuild_bundle(const char *path, const struct ca_state *state, struct error *error)
{
	struct buf old = {.max = INIT_FILE_BYTES}, rebuilt = {0};
	int result = file_read(path, &old, error);

	if (result == 0) {
		add_unowned_blocks(&rebuilt, buf_span(&old), &state->owned);
		buf_add(&rebuilt, state->wanted.pem.data, state->wanted.pem.len);
		result = file_replace(path, buf_span(&rebuilt), 0644, error);
	}
	buf_free(&old);
	buf_free(&rebuilt);
	return result;
}

static int
replace_wanted(
    struct ca_store *store, struct ca_state *state, struct ca_set *offered, struct error *error)
{
	bool has_earlier = state->wanted.ids.count > 0;
	bool can_append = !has_earlier || store->is_in_bundle;

	if (store->is_in_bundle && ca_ids_are_same(&offered->ids, &state->wanted.ids))
		return 0;
	ca_set_free(&state->wanted);
	state->wanted = *offered;
	*offered = (struct ca_set){0};
	ca_ids_add_all(&state->owned, &state->wanted.ids);

	store->is_in_bundle = false;
	if (ca_state_save(state, store->state, error) != 0 ||
	    (can_append ? append_to_bundle : rebuild_bundle)(store->bundle, state, error) != 0)
		return -1;
	store->is_in_bundle = true;
	return 1;
}

int
ca_store_install(struct ca_store *store, struct span pem, struct error *error)
{
	struct ca_set offered = {0};
	struct ca_state state = {0};
	int result = -1;

	if (ca_set_parse(&offered, pem, error) == 0 &&
	    (ca_state_load(&state, store->state, error) == 0 || error->code == ERROR_NOT_FOUND))
		result = replace_wanted(store, &state, &offered, error);
	ca_set_free(&offered);
	ca_state_free(&state);
	return result;
}

static int
write_sources(const char *directory, const struct ca_set *wanted, struct error *error)
{
	struct span rest = buf_span(&wanted->pem);
	struct pem_block block;
	int result = 0;

	if (parents_make_directory(directory, geteuid(), getegid(), error) != 0 &&
	    error->code != ERROR_ALREADY_EXISTS)
		return -1;
	for (size_t i = 0; result == 0 && pem_next(&rest, &block); i++) {
		char *path = xasprintf(
		    "%s/" SOURCE_PREFIX "%s" SOURCE_SUFFIX, directory, wanted->ids.items[i].digits);
		struct span with_newline = {block.text.data, block.text.len + 1};

		result = file_replace(path, with_newline, 0644, error);
		free(path);
	}
	return result;
}

static bool
legacy_source_is_wanted(int directory, const struct ca_ids *wanted)
{
	struct buf text = {.max = INIT_FILE_BYTES};
	struct ca_set set = {0};
	struct error ignored;
	bool is_wanted = file_read_at(directory, LEGACY_SOURCE, &text, &ignored) == 0 &&
	    ca_set_parse(&set, buf_span(&text), &ignored) == 0 && set.ids.count == 1 &&
	    ca_ids_have(wanted, &set.ids.items[0]);

	ca_set_free(&set);
	buf_free(&text);
	return is_wanted;
}

static bool
is_stale_source(int directory, const char *name, const struct ca_ids *wanted)
{
	struct ca_id id;

	if (strcmp(name, LEGACY_SOURCE) == 0)
		return !legacy_source_is_wanted(directory, wanted);
	if (strncmp(name, SOURCE_PREFIX, strlen(SOURCE_PREFIX)) != 0)
		return false;

	struct span stem = {
	    name + strlen(SOURCE_PREFIX), strcspn(name, ".") - strlen(SOURCE_PREFIX)};
	return strcmp(stem.data + stem.len, SOURCE_SUFFIX) == 0 && ca_id_parse(stem, &id) &&
	    !ca_ids_have(wanted, &id);
}

static int
remove_stale_sources(const char *path, const struct ca_ids *wanted, struct error *error)
{
	DIR *directory = opendir(path);
	int result = 0;

	if (directory == NULL)
		return error_sys(error, errno, "cannot list '%s'", path);
	for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
		if (is_stale_source(dirfd(directory), entry->d_name, wanted) &&
		    unlinkat(dirfd(directory), entry->d_name, 0) != 0 && errno != ENOENT)
			result =
			    error_sys(error, errno, "cannot remove '%s/%s'", path, entry->d_name);
	}
	closedir(directory);
	return result;
}

static int
tidy(struct ca_store *store, struct ca_state *state, struct error *error)
{
	if (rebuild_bundle(store->bundle, state, error) != 0)
		return -1;
	store->is_in_bundle = true;
	if (write_sources(store->sources, &state->wanted, error) != 0 ||
	    remove_stale_sources(store->sources, &state->wanted.ids, error) != 0)
		return -1;
	ca_ids_free(&state->owned);
	ca_ids_add_all(&state->owned, &state->wanted.ids);
	return ca_state_save(state, store->state, error);
}

int
ca_store_tidy(struct ca_store *store, struct error *error)
{
	struct ca_state state = {0};
	int result = ca_state_load(&state, store->state, error);

	if (result == 0)
		result = tidy(store, &state, error);
	else if (error->code == ERROR_NOT_FOUND)
		result = 0;
	ca_state_free(&state);
	return result;
}
