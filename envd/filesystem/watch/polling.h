/* Polling watchers: watches that outlive their request, and keep their events until asked. */
#pragma once

#include "base/list.h"
#include "filesystem/watch/watch.h"
#include "rpc/rpc.h"

struct polling_watcher {
	struct list link;
	char *id;
	struct watch *watch;
	struct rpc_call *creator; /* until it has been answered */
	struct list polls;        /* those that wait for the watch to catch up, oldest first */
};

/* Every watcher, oldest first. */
struct list *polling_watchers(void);
/* Adds one whose watch the caller then starts, with polling_on_change. NULL if the id is taken. */
struct polling_watcher *polling_watcher_new(const char *id);
/* Fails the calls that wait on it. */
void polling_watcher_free(struct polling_watcher *);
/* The context is the watcher. */
void polling_on_change(void *context);

/* Each is for a row of the service's table. */
void polling_serve_create(struct rpc_call *, const void *message);
void polling_serve_poll(struct rpc_call *, const void *message);
void polling_serve_remove(struct rpc_call *, const void *message);
