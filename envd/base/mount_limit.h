/*
 * Keeps a dead mount from taking every worker. Work says which path it is about to use. If many
 * workers are using that mount, it waits for one of them; and if none comes back, it is refused.
 *
 * A local mount allows more than a remote one, but fewer for any one path, because a listing of a
 * local directory may hang on a mount inside it, and be tried again and again.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"

/*
 * For each path that work uses besides the one it was submitted with. It counts until the work
 * ends. Fails with resource_exhausted.
 */
int mount_limit_enter(const char *path, struct error *);

/* The rest is for the workers' own loop. */

/* For work that cannot be refused. False if it has to wait, which it does without a thread. */
bool mount_limit_enter_or_wait(
    const char *path, struct list *work, void (*wake)(struct list *work));
void mount_limit_leave(void);
