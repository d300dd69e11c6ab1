/*
 * Gives a path new content, so that a failure leaves things as they were. All of it blocks, and
 * successive calls may come from different threads.
 *
 * A new file is written where it belongs, with any missing parents, and removed on failure. An
 * existing one keeps its inode, and so its mode and links. Its new content is staged; once that is
 * whole and known to fit, the file is emptied and then written once, in order. Every filesystem can
 * do that much, and an interruption leaves a prefix of the new content, never a mixture.
 *
 * A running program cannot be written, so a new file takes its name. Devices and the kernel's own
 * files are written directly, and so is a file whose declared length can be staged nowhere.
 */
#pragma once

#include <sys/types.h>

#include "fsutil/metadata.h"

struct file_writer_options {
	uid_t uid;
	gid_t gid;
	const struct metadata *metadata; /* replaces the file's; must last until the end */
	uint64_t declared_length;        /* the most that is to come, or 0 if that is not known */
	bool has_mode;
	mode_t mode;
};

/* The path is absolute. A directory, pipe or socket is invalid_argument. */
struct file_writer *file_writer_begin(
    const char *path, const struct file_writer_options *, struct error *);
int file_writer_add(struct file_writer *, struct span content, struct error *);
/* Adds the rest of an open file, without bringing it into memory. */
int file_writer_add_file(struct file_writer *, int fd, struct error *);

/* How much has been added. */
uint64_t file_writer_size(const struct file_writer *);

/* Either ends the overwrite and frees it. has_metadata is false if the file can hold none. */
int file_writer_commit(struct file_writer *, bool *has_metadata, struct error *);
/* Ignores NULL. */
void file_writer_abandon(struct file_writer *);
