/*
 * The thread that makes every child and the upgrade's exec. It has no system-call filter, so they
 * inherit none, and a descriptor table of its own, so they inherit no file on a dead mount. It
 * never waits for a child. Start children through spawn.h or command.h. For the loop only.
 */
#pragma once

#include "base/error.h"

/* Before the descriptor limit is raised and the filter is loaded. */
void spawner_start(void);

struct placed_descriptor {
	int fd;
	int number; /* what the new image knows it as; 200 or more */
};

struct new_image {
	const char *path;
	char *const *argv;
	const struct placed_descriptor *descriptors;
	size_t descriptor_count;
};

/*
 * Executes the image in this process, with the same environment, the open-file limit that the
 * daemon inherited, and no signal blocked or ignored. It gets descriptors 0 to 2 and copies of
 * those listed, and no others, whatever the loop has open under their numbers.
 *
 * The loop stands still meanwhile, so state saved just before this call cannot go stale. If the
 * call returns, the exec has failed and all is as it was: failed is then called from the loop.
 */
void spawner_exec(
    const struct new_image *, void (*failed)(void *context, const struct error *), void *context);
