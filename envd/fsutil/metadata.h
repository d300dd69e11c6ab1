/*
 * A file's metadata: its extended attributes user.e2b.<key>, without the prefix. A zeroed set is
 * empty and ready. The calls that take a descriptor or a path can block.
 *
 *	struct metadata_item item = {0};
 *	while (metadata_next(&set, &item))
 *		use(item.key, item.value);
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

struct metadata {
	struct buf items;
	size_t count;
};

struct metadata_item {
	const char *key, *value;
	size_t value_len;
};

void metadata_free(struct metadata *);
/* Steps a zeroed item through the set. The strings last until the set changes. */
bool metadata_next(const struct metadata *, struct metadata_item *);

/*
 * Adds what a client sent, with the key in lower case; of two with one key the first wins. Fails
 * with invalid_argument on an empty key, on a byte that is not printable ASCII, or past a limit.
 */
int metadata_add(struct metadata *, const char *key, const char *value, struct error *);
/* Adds an item as it is, with no check. */
void metadata_append(struct metadata *, const char *key, struct span value);

/*
 * Replaces the set with what a file has, less whatever is unreadable or is not text. The file is
 * the one at the path, through any link, or the open one if that is NULL.
 */
void metadata_read(struct metadata *, int fd, const char *path);

/*
 * Makes the set the file's whole metadata, or else leaves the old one whole. Other attributes stay,
 * and a set that is already right is not touched, so watchers see nothing. A file that cannot have
 * attributes is no failure: read the set back to learn what it holds. The path is for the message.
 */
int metadata_replace(const struct metadata *, int fd, const char *path, struct error *);
/* Whether the file has any. */
bool metadata_is_present(int fd);
/* For the result of a call on a mode, time or attribute: whether it worked, or never can there. */
bool metadata_accepts(ssize_t result);

/*
 * Gives a file in a directory to a user, and to the group that it would have if the user had made
 * it. The descriptor may be O_PATH. Returns -1 with errno, unless the filesystem keeps no owners.
 */
int metadata_set_owner(int fd, const struct stat *directory, uid_t, gid_t);
/*
 * Whether an errno from chown is a failure. FAT, root-squashed NFS and buckets choose owners
 * themselves, and each refuses in its own way.
 */
bool metadata_owner_has_failed(int errnum);
