/*
 * The guest's whole cgroup tree, and which parts of it a freeze must spare. Paths are relative to
 * the root, which is ".". Listing a tree takes time, so it is for a worker.
 */
#pragma once

#include "base/error.h"

/* A zeroed one is empty and ready. */
struct cgroup_list {
	char **paths;
	size_t count;
	bool is_truncated; /* by cgroup_walk, at FREEZE_CGROUPS_MAX */
};

void cgroup_list_add(struct cgroup_list *, const char *path);
bool cgroup_list_has(const struct cgroup_list *, const char *path);
/* The list stays usable. */
void cgroup_list_free(struct cgroup_list *);

/* Adds a cgroup's children, in name order. */
int cgroup_list_children(struct cgroup_list *, const char *parent, struct error *);

/* Breadth first, from the root. It fails unless it has found all; free the list either way. */
int cgroup_walk(struct cgroup_list *found, struct error *);

/* The daemon's own cgroup and those above it. */
bool cgroup_is_on_chain(const char *path);
/* What NFS mounts need, since /init makes them before it thaws; and all beneath it. */
bool cgroup_is_allowlisted(const char *path);
/* The chain, and whatever else is above an allowlisted cgroup: only their children are frozen. */
bool cgroup_is_open(const char *path);
/* Adds those, the chain first and from the root down. */
void cgroup_list_open(struct cgroup_list *);
