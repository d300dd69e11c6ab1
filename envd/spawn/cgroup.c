#include "spawn/cgroup.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

static struct group {
	const char *name, *cpu_weight, *io_weight;
	int fd;
	int events, freeze; /* two of its files, which every start reads */
} groups[] = {
    [CGROUP_USER] = {"user", "50", "default 10", -1, -1, -1},
    [CGROUP_PTYS] = {"ptys", "200", "default 50", -1, -1, -1},
};

static int root_fd = -1, root_freeze = -1;

int
cgroup_write(const char *path, const char *property, const char *value, struct error *error)
{
	char *file = xasprintf("%s/%s", path, property);
	int result = file_write_at(root_fd, file, span_of(value), error);

	free(file);
	return result;
}

/* A controller that the guest has not enabled has no files, which is no reason to go without. */
static int
configure(const struct group *group, struct error *error)
{
	const char *const settings[][2] = {
	    {"cpu.weight", group->cpu_weight},
	    {"io.weight", group->io_weight},
	};

	for (size_t i = 0; i < countof(settings); i++) {
		if (cgroup_write(group->name, settings[i][0], settings[i][1], error) == 0)
			continue;
		if (error->errnum != ENOENT && error->errnum != EACCES && error->errnum != EPERM)
			return -1;
		log_stderr("skipping a cgroup setting: %s", error->message);
	}
	return 0;
}

static int
create_groups(struct error *error)
{
	for (struct group *group = groups; group < groups + countof(groups); group++) {
		if (mkdirat(root_fd, group->name, 0755) != 0 && errno != EEXIST)
			return error_sys(error, errno, "cannot create cgroup '%s'", group->name);
		group->fd = openat(root_fd, group->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (group->fd < 0)
			return error_sys(error, errno, "cannot open cgroup '%s'", group->name);
		if (configure(group, error) != 0)
			return -1;
	}
	return 0;
}

/* In a cgroup namespace even the root has a switch. A missing file counts as not frozen. */
static void
open_freeze_states(void)
{
	root_freeze = openat(root_fd, "cgroup.freeze", O_RDONLY | O_CLOEXEC);
	for (struct group *group = groups; group < groups + countof(groups); group++) {
		group->events = openat(group->fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
		group->freeze = openat(group->fd, "cgroup.freeze", O_RDONLY | O_CLOEXEC);
	}
}

int
cgroups_start(const char *root, struct error *error)
{
	struct statfs filesystem;

	root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return error_sys(error, errno, "cannot open '%s'", root);
	if (fstatfs(root_fd, &filesystem) != 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC) {
		error_set(error, ERROR_FAILED_PRECONDITION, "'%s' is not cgroup v2", root);
	} else if (create_groups(error) == 0) {
		open_freeze_states();
		return 0;
	}

	for (size_t i = 0; i < countof(groups); i++)
		fd_close(&groups[i].fd);
	fd_close(&root_fd);
	return -1;
}

bool
cgroups_can_limit_memory(void)
{
	return root_fd >= 0 && faccessat(groups[CGROUP_USER].fd, "memory.max", F_OK, 0) == 0 &&
	    faccessat(groups[CGROUP_PTYS].fd, "memory.max", F_OK, 0) == 0;
}

int
cgroups_limit_memory(uint64_t bytes, struct error *error)
{
	char limit[24];
	int result = 0;

	snprintf(limit, sizeof limit, "%" PRIu64, bytes);
	for (size_t i = 0; i < countof(groups); i++) {
		if (cgroup_write(groups[i].name, "memory.high", limit, error) != 0 ||
		    cgroup_write(groups[i].name, "memory.max", limit, error) != 0)
			result = -1;
	}
	return result;
}

int
cgroup_root(void)
{
	return root_fd;
}

const char *
cgroup_name(enum cgroup_kind kind)
{
	return groups[kind].name;
}

int
cgroup_descriptor(enum cgroup_kind kind)
{
	return kind == CGROUP_DAEMON ? -1 : groups[kind].fd;
}

static bool
says(int fd, const char *words)
{
	char text[128] = "";

	return fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 && strstr(text, words) != NULL;
}

int
cgroup_check_start(enum cgroup_kind kind, struct error *error)
{
	if (cgroup_descriptor(kind) < 0)
		return 0;
	const struct group *group = &groups[kind];
	if (says(group->events, "frozen 1") || says(group->freeze, "1") || says(root_freeze, "1"))
		return error_set(error, ERROR_UNAVAILABLE,
		    "cannot start a process: cgroup '%s' is frozen", group->name);
	return 0;
}

static int
has_line(const char *path, const char *property, const char *line, struct error *error)
{
	char *file = xasprintf("%s/%s", path, property);
	struct buf text = {0};
	int result = file_read_at(root_fd, file, &text, error);

	for (struct span rest = buf_span(&text); result == 0 && rest.len > 0;)
		result = span_is(span_cut(&rest, '\n'), line);
	buf_free(&text);
	free(file);
	return result;
}

int
cgroup_is_requested(const char *path, struct error *error)
{
	return has_line(path, "cgroup.freeze", "1", error);
}

int
cgroup_is_settled(const char *path, struct error *error)
{
	return has_line(path, "cgroup.events", "frozen 1", error);
}

bool
cgroup_has_vanished(const struct error *error)
{
	return error->errnum == ENOENT || error->errnum == ENODEV;
}
