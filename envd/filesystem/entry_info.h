/* An entry as a message, for any thread. A zeroed one is ready, and can be filled many times. */
#pragma once

#include "base/arena.h"
#include "filesystem/filesystem.pb-c.h"
#include "fsutil/entry.h"
#include "sandbox/accounts.h"

struct entry_info {
	Filesystem__EntryInfo message;

	/* What the message points to. */
	struct entry entry;
	Google__Protobuf__Timestamp modified_time;
	char permissions[ENTRY_PERMISSIONS_SIZE];
	struct id_text owner, group;
	struct arena arena;
};

/* Who will read the message. */
struct entry_style {
	const struct accounts *accounts;
	bool is_legacy; /* a client that knows only the name, the type and the path */
};

/*
 * Reads a file as entry_read does, and so blocks. The message borrows the path and the accounts.
 * Returns -1 with errno.
 */
int entry_info_read(
    struct entry_info *, int directory, const char *name, const char *path, struct entry_style);
void entry_info_free(struct entry_info *);

/* The text if it is UTF-8, which a message's strings must be, or else a repaired copy. */
char *entry_info_text(const char *text, struct arena *);
