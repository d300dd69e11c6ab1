#include "fsutil/metadata.h"

#include <ctype.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/utf8.h"

#define PREFIX "user.e2b."
#define PREFIX_LEN (sizeof PREFIX - 1)
/* The kernel allocates whatever size it is offered, so offer little at first. */
#define FIRST_TRY_BYTES 256

/* An item is its key, a NUL, the value's length, the value and another NUL. */
void
metadata_append(struct metadata *set, const char *key, struct span value)
{
	buf_add(&set->items, key, strlen(key) + 1);
	buf_add(&set->items, &value.len, sizeof value.len);
	buf_add(&set->items, value.data, value.len);
	buf_add_char(&set->items, '\0');
	set->count++;
}

void
metadata_free(struct metadata *set)
{
	buf_free(&set->items);
	set->count = 0;
}

bool
metadata_next(const struct metadata *set, struct metadata_item *item)
{
	const char *at = item->key == NULL ? set->items.data : item->value + item->value_len + 1;

	if (set->count == 0 || at == set->items.data + set->items.len)
		return false;
	item->key = at;
	at += strlen(at) + 1;
	memcpy(&item->value_len, at, sizeof item->value_len);
	item->value = at + sizeof item->value_len;
	return true;
}

static bool
is_printable(const char *text)
{
	for (; *text != '\0'; text++)
		if ((unsigned char)*text < 0x20 || (unsigned char)*text > 0x7e)
			return false;
	return true;
}

int
metadata_add(struct metadata *set, const char *key, const char *value, struct error *error)
{
	size_t key_len = strlen(key), total = PREFIX_LEN + key_len + strlen(value);
	char lower[METADATA_KEY_BYTES + 1];

	if (key_len == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "a metadata key is empty");
	if (!is_printable(key))
		return error_set(
		    error, ERROR_INVALID_ARGUMENT, "metadata key '%s' is not printable ASCII", key);
	if (key_len > METADATA_KEY_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "metadata key '%s' is over the limit of %d bytes", key, METADATA_KEY_BYTES);
	for (size_t i = 0; i <= key_len; i++)
		lower[i] = (char)tolower((unsigned char)key[i]);

	for (struct metadata_item item = {0}; metadata_next(set, &item);) {
		if (strcmp(item.key, lower) == 0)
			return 0;
		total += PREFIX_LEN + strlen(item.key) + item.value_len;
	}
	if (!is_printable(value))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "the value of metadata key '%s' is not printable ASCII", lower);
	if (total > METADATA_TOTAL_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "metadata is over the limit of %d bytes in all", METADATA_TOTAL_BYTES);
	metadata_append(set, lower, span_of(value));
	return 0;
}

/* One attribute's value, or with no name the list of names. */
static ssize_t
query(int fd, const char *path, const char *name, char *out, size_t size)
{
	if (path == NULL)
		return name != NULL ? fgetxattr(fd, name, out, size) : flistxattr(fd, out, size);
	return name != NULL ? getxattr(path, name, out, size) : listxattr(path, out, size);
}

static int
fetch(int fd, const char *path, const char *name, struct buf *out)
{
	char small[FIRST_TRY_BYTES];
	ssize_t len = query(fd, path, name, small, sizeof small);

	out->len = 0;
	if (len >= 0) {
		buf_add(out, small, (size_t)len);
	} else if (errno == ERANGE) {
		char *large = xmalloc(XATTR_SIZE_MAX);

		if ((len = query(fd, path, name, large, XATTR_SIZE_MAX)) > 0)
			buf_add(out, large, (size_t)len);
		free(large);
	}
	return len < 0 ? -1 : 0;
}

/* Returns 0 or the errno of the listing. An attribute that cannot be read is left out. */
static int
read_set(struct metadata *set, int fd, const char *path, bool text_only)
{
	struct buf names = {0}, value = {0};
	int errnum = fetch(fd, path, NULL, &names) != 0 ? errno : 0;

	set->items.len = set->count = 0;
	for (struct span rest = {buf_text(&names), names.len}; rest.len > 0;) {
		const char *name = span_cut(&rest, '\0').data;

		if (strncmp(name, PREFIX, PREFIX_LEN) != 0 || fetch(fd, path, name, &value) != 0)
			continue;
		struct span bytes = {buf_text(&value), value.len};
		if (!text_only || (utf8_is_text(span_of(name)) && utf8_is_text(bytes)))
			metadata_append(set, name + PREFIX_LEN, bytes);
	}
	buf_free(&names);
	buf_free(&value);
	return errnum;
}

void
metadata_read(struct metadata *set, int fd, const char *path)
{
	read_set(set, fd, path, true);
}

static bool
contains(const struct metadata *set, const struct metadata_item *wanted)
{
	for (struct metadata_item item = {0}; metadata_next(set, &item);)
		if (strcmp(item.key, wanted->key) == 0)
			return item.value_len == wanted->value_len &&
			    memcmp(item.value, wanted->value, item.value_len) == 0;
	return false;
}

/* Removes first, since both sets may not fit together. Returns 0 or an errno. */
static int
change_set(int fd, const struct metadata *from, const struct metadata *to)
{
	char name[XATTR_NAME_MAX + 1];

	for (struct metadata_item item = {0}; metadata_next(from, &item);) {
		snprintf(name, sizeof name, PREFIX "%s", item.key);
		if (!contains(to, &item) && fremovexattr(fd, name) != 0 && errno != ENODATA)
			return errno;
	}
	for (struct metadata_item item = {0}; metadata_next(to, &item);) {
		snprintf(name, sizeof name, PREFIX "%s", item.key);
		if (!contains(from, &item) &&
		    fsetxattr(fd, name, item.value, item.value_len, 0) != 0)
			return errno;
	}
	return 0;
}

int
metadata_replace(const struct metadata *set, int fd, const char *path, struct error *error)
{
	struct metadata old = {0};
	bool is_listed = read_set(&old, fd, NULL, false) == 0;
	int errnum = change_set(fd, &old, set);

	if (errnum != 0)
		change_set(fd, set, &old);
	/* Only regular files and directories can have user attributes; the others say EPERM. */
	bool unsupported = !is_listed || errnum == ENOTSUP || (errnum == EPERM && old.count == 0);
	metadata_free(&old);
	if (errnum != 0 && !unsupported)
		return error_sys(error, errnum, "cannot set the metadata of '%s'", path);
	return 0;
}

bool
metadata_is_present(int fd)
{
	struct metadata stored = {0};

	metadata_read(&stored, fd, NULL);
	bool is_present = stored.count > 0;
	metadata_free(&stored);
	return is_present;
}

bool
metadata_accepts(ssize_t result)
{
	return result >= 0 || errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
}

bool
metadata_owner_has_failed(int errnum)
{
	return errnum == EDQUOT || errnum == ENOSPC || errnum == ESTALE;
}

int
metadata_set_owner(int fd, const struct stat *directory, uid_t uid, gid_t gid)
{
	if ((directory->st_mode & S_ISGID) != 0)
		gid = directory->st_gid;
	return fchownat(fd, "", uid, gid, AT_EMPTY_PATH) != 0 && metadata_owner_has_failed(errno)
	    ? -1
	    : 0;
}
