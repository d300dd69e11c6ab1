/*
 * The processes that are running, and the endings that a client may still ask for, by pid and by
 * tag. An ending is forgotten when its time is up, when its pid or tag is used again, or when the
 * memory is needed.
 */
#pragma once

#include "process/process.h"

/* Takes over a reference to one that is running. */
void registry_add(struct process *);
/* Keeps one that has ended for so long. If it was never added, this takes over a reference. */
void registry_retire(struct process *, uint64_t keep_ms);
/* A client has been sent the ending, so it need not be kept as long. */
void registry_mark_seen(struct process *);

/* One that is running, the newest if several are; or else an ending; or NULL. */
struct process *registry_find_pid(pid_t);
struct process *registry_find_tag(const char *);

enum registry_list {
	REGISTRY_RUNNING,
	REGISTRY_SEEN,
	REGISTRY_UNSEEN,
};

/* Oldest first, and not to be changed. */
const struct list *registry_list(enum registry_list);

static inline struct process *
process_of(const struct list *link)
{
	return container_of(link, struct process, link);
}
