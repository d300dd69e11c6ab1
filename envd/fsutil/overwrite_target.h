/*
 * The file that an overwrite is aimed at: found, or else created. All of it blocks.
 *
 * A created file is unfinished until its maker keeps it. It has no old content to protect, and its
 * maker may be waiting for a slow client, so a second writer neither shares it nor waits: it takes
 * the name for a file of its own. The first learns of that when it tries to keep the file.
 */
#pragma once

#include <sys/stat.h>

#include "fsutil/keyed_lock.h"
#include "fsutil/parents.h"

struct overwrite_target {
	/* Set by the user of the struct, which is otherwise zeroed. */
	const char *path;
	uid_t uid;
	gid_t gid;

	struct stat status;
	struct {
		dev_t device;
		ino_t inode;
	} identity;
	char *created; /* where a file was made, which a dangling link puts elsewhere than path */
	struct parents parents;
	struct list unfinished;
};

/*
 * Sets *fd to a new, empty file open for reading and writing, or to -1 if there is a file already.
 * A directory, pipe or socket is invalid_argument. A new file is kept from the start if is_final.
 */
int overwrite_target_find(struct overwrite_target *, bool is_final, int *fd, struct error *);
/* Ends a new file's time as unfinished. False if another writer has taken its name. */
bool overwrite_target_keep(struct overwrite_target *);
/* Removes whatever overwrite_target_find made, unless it is to stay. The target can then be used
 * again. */
void overwrite_target_end(struct overwrite_target *, bool is_to_stay);

/* Waits for other writers of the same file, under whatever name. */
void overwrite_target_lock(struct overwrite_target *, struct keyed_lock *);

/* This one does not block. */
bool overwrite_targets_are_unfinished(void);
/* Takes its name from each unfinished file, as a second writer would, so that an exec leaves none.
 */
void overwrite_targets_withdraw_unfinished(void);
