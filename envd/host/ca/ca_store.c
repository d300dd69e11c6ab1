#include "host/ca/ca_store.h"

#include <dirent.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "fsutil/parents.h"
#include "host/ca/ca_state.h"

/* What TLS libraries read, and the directory that update-ca-certificates rebuilds it from. */
#define BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define SOURCES "/usr/local/share/ca-certificates"
#define SOURCE_PREFIX "e2b-"
#define SOURCE_SUFFIX ".crt"
/* Where older daemons kept their one certificate. */
#define LEGACY_SOURCE "e2b-ca.crt"

/* Levels of directories in which an image keeps its own certificates. */
#define IMAGE_DEPTH 3

/* The saved set is known to have reached the bundle. */
static bool is_in_bundle;

static char *
source_path(const struct ca_id *id)
{
	return xasprintf(SOURCES "/" SOURCE_PREFIX "%s" SOURCE_SUFFIX, id->digits);
}

/*
 * Owns the wanted certificates that the bundle lacks. One that it has is the image's, unless its
 * source shows that a daemon added it before a reboot.
 */
static void
own_additions(struct ca_state *state, struct span bundle)
{
	struct ca_ids present = {0};

	ca_ids_add_text(&present, bundle);
	for (size_t i = 0; i < state->wanted.ids.count; i++) {
		const struct ca_id *id = &state->wanted.ids.items[i];
		char *source = source_path(id);

		if (!ca_ids_have(&state->owned, id) &&
		    (!ca_ids_have(&present, id) || access(source, F_OK) == 0))
			ca_ids_add(&state->owned, id);
		free(source);
	}
	ca_ids_free(&present);
}

/* The certificates of a file, or of a directory's files other than ours. */
static void
add_ids_in(struct ca_ids *ids, const char *path, int depth)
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
			add_ids_in(ids, child, depth - 1);
		free(child);
	}
	closedir(directory);
}

/* Older daemons owned all that the host sent, so the image's own files have the last word. */
static void
find_removable(const struct ca_state *state, struct ca_ids *removable)
{
	struct ca_ids image = {0};
	bool has_read_image = false;

	for (size_t i = 0; i < state->owned.count; i++) {
		const struct ca_id *id = &state->owned.items[i];
		bool is_wanted = ca_ids_have(&state->wanted.ids, id);

		if (!is_wanted && !has_read_image) {
			add_ids_in(&image, "/usr/share/ca-certificates", IMAGE_DEPTH);
			add_ids_in(&image, "/usr/share/pki", IMAGE_DEPTH);
			add_ids_in(&image, SOURCES, IMAGE_DEPTH);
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
		struct span kept = block.before;

		if (!ca_id_of(&block, &id) || !ca_ids_have(removable, &id))
			kept.len = (size_t)(text.data - kept.data);
		add_line(out, kept);
	}
	add_line(out, text);
}

/* Ends the bundle with the wanted certificates that are ours, and may take out our earlier ones. */
static int
update_bundle(struct ca_state *state, bool removes, struct error *error)
{
	struct buf old = {.max = INIT_FILE_BYTES}, updated = {0};
	struct span wanted = buf_span(&state->wanted.pem);
	struct ca_ids removable = {0};
	struct pem_block block;
	int result = file_read(BUNDLE, &old, error);

	if (result == 0) {
		own_additions(state, buf_span(&old));
		result = ca_state_save(state, error);
	}
	if (result == 0) {
		if (removes)
			find_removable(state, &removable);
		add_kept_text(&updated, buf_span(&old), &removable);
		for (size_t i = 0; pem_next(&wanted, &block); i++) {
			if (ca_ids_have(&state->owned, &state->wanted.ids.items[i]))
				add_line(&updated, block.text);
		}
		result = file_replace(BUNDLE, buf_span(&updated), 0644, error);
	}
	is_in_bundle = result == 0;
	ca_ids_free(&removable);
	buf_free(&old);
	buf_free(&updated);
	return result;
}

int
ca_store_install(struct span pem, struct error *error)
{
	struct ca_state state = {0};
	struct ca_set earlier, offered = {0};
	int result = -1;

	if (ca_set_parse(&offered, pem, error) == 0 && ca_state_load(&state, error) == 0) {
		earlier = state.wanted;
		state.wanted = offered;
		offered = earlier;
		if (is_in_bundle && ca_ids_are_same(&earlier.ids, &state.wanted.ids))
			result = 0;
		else if (update_bundle(&state, earlier.ids.count > 0 && !is_in_bundle, error) == 0)
			result = 1;
	}
	ca_set_free(&offered);
	ca_state_free(&state);
	return result;
}

static int
write_sources(const struct ca_state *state, struct error *error)
{
	struct span rest = buf_span(&state->wanted.pem);
	struct pem_block block;
	int result = 0;

	if (parents_make_directory(SOURCES, geteuid(), getegid(), error) != 0 &&
	    error->code != ERROR_ALREADY_EXISTS)
		return -1;
	for (size_t i = 0; result == 0 && pem_next(&rest, &block); i++) {
		char *path = source_path(&state->wanted.ids.items[i]);
		struct span with_newline = {block.text.data, block.text.len + 1};

		if (ca_ids_have(&state->owned, &state->wanted.ids.items[i]))
			result = file_replace(path, with_newline, 0644, error);
		free(path);
	}
	return result;
}

static bool
legacy_source_is_wanted(const struct ca_ids *wanted)
{
	struct ca_ids held = {0};

	add_ids_in(&held, SOURCES "/" LEGACY_SOURCE, 0);
	bool is_wanted = held.count == 1 && ca_ids_have(wanted, &held.items[0]);
	ca_ids_free(&held);
	return is_wanted;
}

static bool
is_stale_source(const char *name, const struct ca_ids *wanted)
{
	struct ca_id id;

	if (strcmp(name, LEGACY_SOURCE) == 0)
		return !legacy_source_is_wanted(wanted);
	if (strncmp(name, SOURCE_PREFIX, strlen(SOURCE_PREFIX)) != 0)
		return false;
	name += strlen(SOURCE_PREFIX);
	return ca_id_parse((struct span){name, strcspn(name, ".")}, &id) &&
	    strcmp(name + CA_ID_LEN, SOURCE_SUFFIX) == 0 && !ca_ids_have(wanted, &id);
}

static int
remove_stale_sources(const struct ca_ids *wanted, struct error *error)
{
	DIR *directory = opendir(SOURCES);
	int result = 0;

	if (directory == NULL)
		return error_sys(error, errno, "cannot list '%s'", SOURCES);
	for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
		if (is_stale_source(entry->d_name, wanted) &&
		    unlinkat(dirfd(directory), entry->d_name, 0) != 0 && errno != ENOENT)
			result = error_sys(
			    error, errno, "cannot remove '%s/%s'", SOURCES, entry->d_name);
	}
	closedir(directory);
	return result;
}

/* Ends by forgetting the certificates that are no longer in any file. */
static int
tidy(struct ca_state *state, struct error *error)
{
	struct ca_ids still_owned = {0};

	if (update_bundle(state, true, error) != 0 || write_sources(state, error) != 0 ||
	    remove_stale_sources(&state->wanted.ids, error) != 0)
		return -1;
	for (size_t i = 0; i < state->wanted.ids.count; i++) {
		if (ca_ids_have(&state->owned, &state->wanted.ids.items[i]))
			ca_ids_add(&still_owned, &state->wanted.ids.items[i]);
	}
	ca_ids_free(&state->owned);
	state->owned = still_owned;
	return ca_state_save(state, error);
}

int
ca_store_tidy(struct error *error)
{
	struct ca_state state = {0};
	int result = ca_state_load(&state, error);

	if (result == 0 && state.wanted.ids.count > 0)
		result = tidy(&state, error);
	ca_state_free(&state);
	return result;
}
