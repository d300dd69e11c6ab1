#include "host/freeze/cgroup_tree.h"

#include <dirent.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "spawn/cgroup.h"
#include "spawn/own_cgroup.h"

#define SERVICES "system.slice"

static const char *const allowlist[] = {
    "init.scope",
    "socats",
    SERVICES "/systemd-journald.service",
    SERVICES "/rpcbind.service",
    SERVICES "/rpcbind.socket",
    SERVICES "/rpc-statd.service",
};

static void
add_owned(struct cgroup_list *list, char *path)
{
	list->paths = xgrowarray(list->paths, list->count, sizeof *list->paths);
	list->paths[list->count++] = path;
}

void
cgroup_list_add(struct cgroup_list *list, const char *path)
{
	add_owned(list, xstrdup(path));
}

static int
compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

bool
cgroup_list_has(const struct cgroup_list *list, const char *path)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->paths[i], path) == 0)
			return true;
	}
	return false;
}

static void
truncate_list(struct cgroup_list *list, size_t count)
{
	while (list->count > count)
		free(list->paths[--list->count]);
}

void
cgroup_list_free(struct cgroup_list *list)
{
	truncate_list(list, 0);
	free(list->paths);
	list->paths = NULL;
}

static bool
is_root(const char *path)
{
	return strcmp(path, ".") == 0;
}

int
cgroup_list_children(struct cgroup_list *list, const char *parent, struct error *error)
{
	int fd = openat(cgroup_root(), parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
	size_t first = list->count;

	for (struct dirent *entry; directory != NULL && (errno = 0, entry = readdir(directory));) {
		const char *name = entry->d_name;

		if (entry->d_type == DT_DIR && !is_root(name) && strcmp(name, "..") != 0)
			add_owned(list,
			    is_root(parent) ? xstrdup(name) : xasprintf("%s/%s", parent, name));
	}
	int errnum = errno;

	if (directory != NULL)
		closedir(directory);
	else if (fd >= 0)
		close(fd);
	if (list->count > first)
		qsort(list->paths + first, list->count - first, sizeof *list->paths, compare_paths);
	return errnum != 0 ? error_sys(error, errnum, "cannot list cgroup '%s'", parent) : 0;
}

int
cgroup_walk(struct cgroup_list *found, struct error *error)
{
	struct error failure;
	int result = 0;

	*found = (struct cgroup_list){0};
	cgroup_list_add(found, ".");
	for (size_t i = 0; i < found->count && !found->is_truncated; i++) {
		if (cgroup_list_children(found, found->paths[i], &failure) != 0 &&
		    !cgroup_has_vanished(&failure)) {
			*error = failure;
			result = -1;
		}
		found->is_truncated = found->count > FREEZE_CGROUPS_MAX;
	}
	truncate_list(found, FREEZE_CGROUPS_MAX);
	if (found->is_truncated)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "there are more cgroups than the limit of %d", FREEZE_CGROUPS_MAX);
	return result;
}

static bool
is_at_or_below(const char *path, const char *top)
{
	size_t len = strlen(top);

	return strncmp(path, top, len) == 0 && (path[len] == '\0' || path[len] == '/');
}

bool
cgroup_is_on_chain(const char *path)
{
	const char *own = own_cgroup_path();

	return is_root(path) || (own != NULL && is_at_or_below(own, path));
}

bool
cgroup_is_allowlisted(const char *path)
{
	for (size_t i = 0; i < countof(allowlist); i++) {
		if (is_at_or_below(path, allowlist[i]))
			return true;
	}
	return false;
}

bool
cgroup_is_open(const char *path)
{
	return cgroup_is_on_chain(path) || strcmp(path, SERVICES) == 0;
}

void
cgroup_list_open(struct cgroup_list *list)
{
	const char *own = own_cgroup_path();

	cgroup_list_add(list, ".");
	if (own != NULL && !is_root(own)) {
		for (const char *slash = own; (slash = strchr(slash, '/')) != NULL; slash++)
			add_owned(list, xstrndup(own, (size_t)(slash - own)));
		cgroup_list_add(list, own);
	}
	if (!cgroup_is_on_chain(SERVICES))
		cgroup_list_add(list, SERVICES);
}
