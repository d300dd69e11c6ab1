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
};

void cgroup_list_add(struct cgroup_list *, const char *path);
void cgroup_list_sort(struct cgroup_list *);
/* The list must be sorted. */
bool cgroup_list_has(const struct cgroup_list *, const char *path);
/* The list stays usable. */
void cgroup_list_free(struct cgroup_list *);

/* Adds a cgroup's children, in name order. */
int cgroup_list_children(struct cgroup_list *, const char *parent, struct error *);

struct cgroup_walk {
	struct cgroup_list found; /* breadth first, beginning with the root */
	bool is_truncated;        /* there are more than FREEZE_CGROUPS_MAX */
	bool has_failed;          /* one that still exists could not be listed */
	struct error error;
};

/* The caller frees what was found. */
void cgroup_walk(struct cgroup_walk *);

/* The daemon's own cgroup and those above it. */
bool cgroup_is_on_chain(const char *path);
/* What NFS mounts need, since /init makes them before it thaws; and all beneath it. */
bool cgroup_is_allowlisted(const char *path);
/* The chain, and whatever else is above an allowlisted cgroup: only their children are frozen. */
bool cgroup_is_open(const char *path);
/* Adds those, the chain first and from the root down. */
void cgroup_list_open(struct cgroup_list *);
