/* NFS volumes, and the ledger of which path was mounted in which life of the sandbox. */
#pragma once

#include "base/error.h"

#define VOLUMES_MAX 1024

struct volume {
	const char *target; /* HOST:/NAME */
	const char *path;
};

/* For an upgrade: visits the ledger, and enters a path in it. */
void volumes_save(
    void (*visit)(void *context, const char *path, const char *lifecycle_id), void *context);
void volumes_restore(const char *path, const char *lifecycle_id);
