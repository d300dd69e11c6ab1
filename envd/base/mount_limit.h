/*
 * Keeps a dead mount from taking every worker. A worker says which path it is about to use. If many
 * others are using that mount, it waits for one of them; and if none comes back, it is refused.
 *
 * A local mount allows more than a remote one, but fewer for any one path, because a listing of a
 * local directory may hang on a mount inside it, and be tried again and again.
 */
#pragma once

#include "base/error.h"

/* On a worker, for each path. It counts until the work ends. Fails with resource_exhausted. */
int mount_limit_enter(const char *path, struct error *);
/* The same for what cannot be refused, such as going on with a file, or closing it. */
void mount_limit_count(const char *path);
void mount_limit_count_descriptor(int fd);
/* For the workers' own loop. */
void mount_limit_leave(void);
