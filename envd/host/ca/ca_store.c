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

/* Levels of directories in which an image keeps its own certificates. */
#define IMAGE_DEPTH 3

static char *
source_path(const struct ca_store *store, const struct ca_id *id)
{
	return xasprintf("%s/" SOURCE_PREFIX "%s" SOURCE_SUFFIX, store->sources, id->digits);
}

/*
 * Owns the wanted certificates that the bundle lacks. One that it has is the image's, unless its
 * source shows that a daemon added it before a reboot.
 */
static void
own_additions(const struct ca_store *store, struct ca_state *state, struct span bundle)
{
	struct ca_ids present = {0};

	ca_ids_add_text(&present, bundle);
	for (size_t i = 0; i < state->wanted.ids.count; i++) {
		const struct ca_id *id = &state->wanted.ids.items[i];
		char *source = source_path(store, id);

		if (!ca_ids_have(&state->owned, id) &&
		    (!ca_ids_have(&present, id) || access(source, F_OK) == 0))
			ca_ids_add(&state->owned, id);
		free(source);
	}
	ca_ids_free(&present);
}

static void
add_image_ids(struct ca_ids *ids, const char *path, int depth)
{
	DIR *directory = depth > 0 ? opendir(path) : NULL;
	struct buf text = {.max = INIT_FILE_BYTES};
	struct error ignored;

	if (directory == NULL) {
		if (file_read(path, &text, &ignored) == 0)
			ca_ids_add_text(ids, buf_span(&text));
		buf_free(&text);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
		char *child = xasprintf("%s/%s", path, entry->d_name);

		if (entry->d_name[0] != '.' &&
		    strncmp(entry->d_name, SOURCE_PREFIX, strlen(SOURCE_PREFIX)) != 0)
			add_image_ids(ids, child, depth - 1);
		free(child);
	}
	closedir(directory);
}

/* Older daemons owned all that the host sent, so the image's own files have the last word. */
static void
find_removable(const struct ca_store *store, const struct ca_state *state, struct ca_ids *removable)
{
	struct ca_ids image = {0};
	bool has_read_image = false;

	for (size_t i = 0; i < state->owned.count; i++) {
		const struct ca_id *id = &state->owned.items[i];
		bool is_wanted = ca_ids_have(&state->wanted.ids, id);

		if (!is_wanted && !has_read_image) {
			add_image_ids(&image, "/usr/share/ca-certificates", IMAGE_DEPTH);
			add_image_ids(&image, "/usr/share/pki", IMAGE_DEPTH);
			add_image_ids(&image, store->sources, IMAGE_DEPTH);
			has_read_image = true;
		}
		if (is_wanted || !ca_ids_have(&image, id))
			ca_ids_add(removable, id);
	}
	ca_ids_free(&image);
}

static void
add_line(struct buf *out, struct span text)
{
	buf_add(out, text.data, text.len);
	if (text.len > 0 && text.data[text.len - 1] != '\n')
		buf_add_char(out, '\n');
}

/* Adds the text as it is, but for the removable blocks. */
static void
add_kept_text(struct buf *out, struct span text, const struct ca_ids *removable)
{
	struct pem_block block;
	struct ca_id id;

	while (removable->count > 0 && pem_next(&text, &block)) {
		bool is_kept = !ca_id_of(&block, &id) || !ca_ids_have(removable, &id);

		if (is_kept)
			add_line(out,
			    (struct span){
				block.before.data, (size_t)(text.data - block.before.data)});
		else
			add_line(out, block.before);
	}
	add_line(out, text);
}

/* Ends the bundle with the wanted certificates that are ours, and may take out our earlier ones. */
static int
update_bundle(struct ca_store *store, struct ca_state *state, bool removes, struct error *error)
{
	struct buf old = {.max = INIT_FILE_BYTES}, updated = {0};
	struct span wanted = buf_span(&state->wanted.pem);
	struct ca_ids removable = {0};
	struct pem_block block;
	int result = file_read(store->bundle, &old, error);

	if (result == 0) {
		own_additions(store, state, buf_span(&old));
		result = ca_state_save(state, store->state, error);
	}
	if (result == 0) {
		if (removes)
			find_removable(store, state, &removable);
		add_kept_text(&updated, buf_span(&old), &removable);
		for (size_t i = 0; pem_next(&wanted, &block); i++) {
			if (ca_ids_have(&state->owned, &state->wanted.ids.items[i]))
				add_line(&updated, block.text);
		}
		result = file_replace(store->bundle, buf_span(&updated), 0644, error);
	}
	store->is_in_bundle = result == 0;
	ca_ids_free(&removable);
	buf_free(&old);
	buf_free(&updated);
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
	return update_bundle(store, state, !can_append, error) == 0 ? 1 : -1;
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
write_sources(const struct ca_store *store, const struct ca_state *state, struct error *error)
{
	struct span rest = buf_span(&state->wanted.pem);
	struct pem_block block;
	int result = 0;

	if (parents_make_directory(store->sources, geteuid(), getegid(), error) != 0 &&
	    error->code != ERROR_ALREADY_EXISTS)
		return -1;
	for (size_t i = 0; result == 0 && pem_next(&rest, &block); i++) {
		char *path = source_path(store, &state->wanted.ids.items[i]);
		struct span with_newline = {block.text.data, block.text.len + 1};

		if (ca_ids_have(&state->owned, &state->wanted.ids.items[i]))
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
	struct ca_ids still_owned = {0};

	if (update_bundle(store, state, true, error) != 0 ||
	    write_sources(store, state, error) != 0 ||
	    remove_stale_sources(store->sources, &state->wanted.ids, error) != 0)
		return -1;
	for (size_t i = 0; i < state->wanted.ids.count; i++) {
		if (ca_ids_have(&state->owned, &state->wanted.ids.items[i]))
			ca_ids_add(&still_owned, &state->wanted.ids.items[i]);
	}
	ca_ids_free(&state->owned);
	state->owned = still_owned;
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
