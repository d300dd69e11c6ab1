/*
 * The files that the daemon is reading or writing, so that nobody gets parts of two versions of
 * one. Other programs know nothing of it. All of it blocks.
 *
 * A use lasts as long as its request, but its lock is held only while a worker is at work, so
 * nothing waits on a client. An overwrite can therefore come between two turns of a reader, which
 * learns of it at the next.
 *
 * Locks are taken in this order: names (two in the order of strcmp), a file, a disk.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "base/buf.h"

/* In place of an inode, for the free space of its disk. */
#define FILE_TABLE_DISK ((ino_t)-2)

struct file_record {
	pthread_mutex_t queue;
	pthread_rwlock_t lock;
	size_t uses;
	uint64_t version;             /* an overwrite adds one */
	struct file_writer *arriving; /* the one that writes the file straight from its client */
	size_t key_len;
	char key[];
};

/* Goes inside its owner, and is ready when zeroed. The thread that locks it must unlock it. */
struct file_use {
	struct file_record *record;
	uint64_t version;
	bool is_locked;
};

/*
 * Both begin a use, locked. The lock on a name covers the moment before a new file is in the table,
 * and buckets, which know an open file only by its name.
 */
void file_use_name(struct file_use *, struct span name, bool is_exclusive);
void file_use_inode(struct file_use *, dev_t, ino_t, bool is_exclusive);
/* These three do nothing if it is so already, or if the use has not begun. */
void file_use_lock(struct file_use *, bool is_exclusive);
void file_use_unlock(struct file_use *);
void file_use_end(struct file_use *);

/*
 * Opens the file at the path for reading, as openat does, and brings its status up to date. The use
 * is begun, and locked. Returns -1 with errno, which is EINPROGRESS if the file is still arriving.
 */
int file_use_open(
    struct file_use *, int directory, const char *name, const char *path, int flags, struct stat *);
/* Locks a reader's use again. Fails with aborted, and unlocked, after an overwrite. */
int file_use_resume(struct file_use *, const char *path, struct error *);
