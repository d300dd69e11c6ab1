/*
 * The file that an overwrite is aimed at: found, or else created. All of it blocks.
 *
 * A created file is unfinished until its maker keeps it. It has no old content to protect, and its
 * maker may be waiting for a slow client, so a second writer neither shares it nor waits: it takes
 * the name for a file of its own. The first learns of that when it tries to keep the file. On NFS
 * and FUSE the second waits its turn instead, and closes the first one's descriptor if it has to
 * break that one's lock.
 */
#pragma once

#include <sys/stat.h>

#include "base/list.h"
#include "base/temporary.h"
#include "fsutil/parents.h"
#include "fsutil/write/content_lock.h"
#include "fsutil/write/name.h"

struct write_target {
	/* Set by the user of the struct, which is otherwise zeroed. */
	const char *path;
	uid_t uid;
	gid_t gid;
	mode_t mode; /* of a new file, before the umask */

	struct stat status;
	struct file_identity identity;
	char *created; /* where a file was made, which a dangling link puts elsewhere than path */
	int directory; /* the one that it was made in, which may be renamed meanwhile; or -1 */
	int *fd;
	struct content_lock *lock; /* the user of the struct releases it */
	bool is_displaced;
	struct parents parents;
	struct list unfinished;
};

/*
 * Sets *fd to a new, empty file open for reading and writing, or to -1 if there is a file already.
 * A directory, pipe or socket is invalid_argument. A new file is kept from the start if is_final.
 * It comes with a pinned lock, and *fd may be used only while that is pinned.
 */
int write_target_find(struct write_target *, bool is_final, int *fd, struct error *);
/*
 * A new file exists for a moment before it is locked. The first of these tells a reader that this
 * may be that moment, and the second, which it must call without a lock, waits for its end.
 */
bool write_target_may_be_new(const char *path);
void write_target_await(const char *path);
/* Ends a new file's time as unfinished. False if another writer has taken its name. */
bool write_target_keep(struct write_target *);
/* Fails with aborted if the file, or a directory above it, has been moved or removed. */
int write_target_check(const struct write_target *, struct error *);
/* Closes *fd, and removes what was made unless it is to stay. The target can be used again. */
void write_target_end(struct write_target *, bool is_to_stay, int *fd);

/* An unfinished file of mode 0600 under a fresh name. Sets *fd, or returns NULL with errno. */
struct write_target *write_target_new_temporary(const char *directory, int *fd);
/* The same for a file that its maker has open, and that has such a name in that directory. */
struct write_target *write_target_adopt_temporary(int directory, const char *name, int fd);
/* Closes *fd, removes the file unless it has been renamed, and sets the pointer to NULL. */
void write_target_free_temporary(struct write_target **, int *fd);

/* This one does not block. */
bool write_targets_are_unfinished(void);
/* Takes its name from each unfinished file, as a second writer would, so that an exec leaves none.
 */
void write_targets_withdraw_unfinished(void);
