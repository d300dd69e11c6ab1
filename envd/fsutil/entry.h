/* All about one name in a directory. A zeroed entry is ready, and can be reused. */
#pragma once

#include <sys/stat.h>

#include "fsutil/metadata.h"

#define ENTRY_PERMISSIONS_SIZE sizeof "Dugctrwxrwxrwx"

struct entry {
	struct stat status; /* of the name itself */
	/* These two are of what a link leads to. A link that leads nowhere stands for itself. */
	mode_t mode;
	struct metadata metadata;
	/* NULL, or a link's fully resolved target; failing that, its own text. */
	char *link_target;
};

/*
 * The directory and name are as for fstatat, and the path, of any length, names the same file.
 * Returns -1 with errno. This blocks.
 */
int entry_read(struct entry *, int directory, const char *name, const char *path);
void entry_free(struct entry *);

/* Such as "drwxr-xr-x": a letter for each thing that is special about the file, then nine bits. */
void entry_permissions(mode_t, char out[ENTRY_PERMISSIONS_SIZE]);

/* Fills in the error for a file that a transfer could not look up or open, and returns -1. */
int entry_explain(int errnum, const char *path, struct error *);
