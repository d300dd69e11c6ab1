/*
 * Gives a path new content as "cat >" would, but so that a failure leaves things as they were. All
 * of it blocks, and successive calls may come from different threads.
 *
 * A new file is written where it belongs, with any missing parents, and removed on failure. An
 * existing one keeps its inode, and so its mode and links: its new content waits until it is whole
 * and known to fit, and then the file is emptied and written once, in order. So an interruption
 * leaves a prefix of the new content, never a mixture. Pipes, devices and the kernel's own files
 * are written directly, and so is a file whose content has nowhere to wait.
 */
#pragma once

#include "fsutil/metadata.h"

struct file_writer_options {
	uid_t uid;
	gid_t gid;
	const struct metadata *metadata; /* replaces the file's; must last until the end */
	uint64_t declared_length;        /* the most that is to come, or 0 if that is not known */
	bool has_mode;
	mode_t mode;
};

/* The path is absolute. A directory, a socket or a pipe with no reader is invalid_argument. */
struct file_writer *file_writer_begin(
    const char *path, const struct file_writer_options *, struct error *);
/* Adds the bytes, and then the rest of an open file unless that is -1. */
int file_writer_add(struct file_writer *, struct span bytes, int from, struct error *);
/* Those calls keep the file locked. Call this before any wait, and before leaving the thread. */
void file_writer_pause(struct file_writer *);

/* Both free the writer. has_metadata is false if the file can hold none. */
int file_writer_commit(struct file_writer *, bool *has_metadata, struct error *);
void file_writer_abandon(struct file_writer *);
