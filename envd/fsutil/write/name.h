/*
 * Opens, removes and replaces files by name, one such step at a time for each file. A bucket knows
 * an open file only by its name: opened just as it was removed, it shares its content with its
 * successor. All of it blocks, and fails as the system call does.
 */
#pragma once

#include <sys/stat.h>

#include "fsutil/write/keyed_lock.h"

/* A name that is replaced during a wait is often replaced during the next one too. */
#define NAME_MOST_ATTEMPTS 100

struct file_identity {
	dev_t device;
	ino_t inode;
};

/* For other steps that change a file's name. The identity must last until the release. */
void name_lock(struct keyed_lock *, const struct file_identity *);

/*
 * Opens the file that the status describes, and brings the status up to date. If the name now leads
 * to another, the failure is ESTALE; but not with takes_any, which a last attempt sets in case the
 * filesystem has no steady inode numbers.
 */
int name_open(int directory, const char *name, int flags, struct stat *, bool takes_any);
int name_unlink(int directory, const char *name);
int name_rename(int from_directory, const char *from, int directory, const char *name);
