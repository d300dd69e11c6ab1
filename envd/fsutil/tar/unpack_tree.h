/*
 * The directories that an archive is unpacked into. Each is reached from the top one name at a
 * time, never through a link. Names are relative to the top, with no ".", ".." or surplus slash.
 * Errors are -1 with errno, which is ELOOP for a link in the way.
 *
 * Adding to a directory changes its time, and a read-only one takes nothing from a user other than
 * root. Archives can return to a directory at any point, so rather than keep a list for the end,
 * a directory gets its mode and time at once, and gets them back whenever it is left.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/table.h"

#define UNPACK_TREE_MARKS_BYTES (64 * 1024)

struct unpack_tree {
	char *path;
	uid_t uid;
	gid_t gid;

	int top, current; /* or -1 */
	struct stat top_status;
	bool has_made_top;
	struct buf current_name;
	struct stat before; /* of the current directory */
	bool is_to_be_put_back;
	/* The parents that have been made, until the archive names them or the limit is reached. */
	struct table unnamed;
	size_t unnamed_bytes;
	/* A bit for the hash of each marked name. A collision costs a directory its new time. */
	uint8_t marks[UNPACK_TREE_MARKS_BYTES];
};

/* Comes first, and may come again. The path may lead through links, and is made if it is missing.
 */
int unpack_tree_open_top(struct unpack_tree *, struct error *);
/* Notes that the archive has named this directory. True if it was made earlier, as a parent. */
bool unpack_tree_mark(struct unpack_tree *, struct span name);
/* Opens a directory to add to, and makes it if need be. It stays open until another is entered. */
int unpack_tree_enter(struct unpack_tree *, struct span name);
void unpack_tree_leave(struct unpack_tree *);
/* Opens a directory that exists, for the caller to close. */
int unpack_tree_open(const struct unpack_tree *, struct span name);
/* One step of that. */
int unpack_tree_open_child(int parent, const char *name);
/* For a file in the current directory. */
int unpack_tree_set_owner(const struct unpack_tree *, int fd);
