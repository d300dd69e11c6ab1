#include "pid1/pid1_system.h"

#include <err.h>
#include <linux/fs.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/file.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define SYSTEMDS_FILE_LIMIT 524288
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

struct filesystem {
	const char *path;
	const char *type;
	unsigned long flags;
	const char *options;
	bool machine_only;
};

static const struct filesystem filesystems[] = {
    {"/proc", "proc", INERT, NULL, false},
    {"/sys", "sysfs", INERT, NULL, false},
    {"/dev", "devtmpfs", MS_NOSUID, "mode=755", true},
    {"/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666", false},
    {"/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777", false},
    {"/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755", true},
    {CGROUP_ROOT, "cgroup2", INERT, NULL, true},
};

static bool
is_mount_point(const char *path)
{
	char parent_path[64];
	struct stat self, parent;

	snprintf(parent_path, sizeof parent_path, "%s/..", path);
	return stat(path, &self) == 0 && stat(parent_path, &parent) == 0 &&
	    self.st_dev != parent.st_dev;
}

static void
mount_missing(bool is_machine)
{
	for (size_t i = 0; i < countof(filesystems); i++) {
		const struct filesystem *fs = &filesystems[i];

		if ((fs->machine_only && !is_machine) || is_mount_point(fs->path))
			continue;
		mkdir(fs->path, 0755);
		if (mount(fs->type, fs->path, fs->type, fs->flags, fs->options) != 0 && is_machine)
			warn("cannot mount %s", fs->path);
	}
}

/* The kernel mounts the root read-only unless told otherwise. A read-only disk stays as it is. */
static void
make_root_writable(void)
{
	struct statvfs root;

	if (statvfs("/", &root) == 0 && (root.f_flag & ST_RDONLY) != 0)
		mount(NULL, "/", NULL, MS_REMOUNT, NULL);
}

static void
link_standard_streams(void)
{
	static const char *const links[][2] = {
	    {"/proc/self/fd", "/dev/fd"},
	    {"/proc/self/fd/0", "/dev/stdin"},
	    {"/proc/self/fd/1", "/dev/stdout"},
	    {"/proc/self/fd/2", "/dev/stderr"},
	};

	for (size_t i = 0; i < countof(links); i++) {
		if (symlink(links[i][0], links[i][1]) != 0 && errno != EEXIST)
			warn("cannot create %s", links[i][1]);
	}
}

/* The daemon sets weights and limits on its cgroups, but expects init to enable them. */
static void
enable_controllers(void)
{
	static const char *const controllers[] = {"+cpu", "+io", "+memory", "+pids"};
	struct error ignored; /* The kernel may have been built without one. */

	for (size_t i = 0; i < countof(controllers); i++)
		file_write_at(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control",
		    span_of(controllers[i]), &ignored);
}

static void
set_host_name(void)
{
	struct buf contents = {.max = 4096};
	struct error ignored;

	if (file_read("/etc/hostname", &contents, &ignored) == 0) {
		struct span rest = buf_span(&contents);
		struct span name = span_cut(&rest, '\n');

		if (name.len > 0 && sethostname(name.data, name.len) != 0)
			warn("cannot set the host name");
	}
	buf_free(&contents);
}

static bool
bring_up_loopback(void)
{
	struct ifreq request = {.ifr_name = "lo"};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	bool is_up = ioctl(fd, SIOCGIFFLAGS, &request) == 0;

	if (is_up && (request.ifr_flags & IFF_UP) == 0) {
		request.ifr_flags |= IFF_UP;
		is_up = ioctl(fd, SIOCSIFFLAGS, &request) == 0;
	}
	fd_close(&fd);
	return is_up;
}

void
pid1_system_prepare(bool is_machine)
{
	if (is_machine)
		make_root_writable();
	mount_missing(is_machine);
	if (!bring_up_loopback() && is_machine)
		warnx("cannot bring up the loopback interface");
	if (is_machine) {
		link_standard_streams();
		enable_controllers();
		set_host_name();
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, SYSTEMDS_FILE_LIMIT});
	}
}

void
pid1_system_thaw(void)
{
	int root = open("/", O_RDONLY | O_DIRECTORY);

	syscall(SYS_ioctl, root, FITHAW, 0);
	fd_close(&root);
}

void
pid1_system_flush(void)
{
	sync();
	/* This fails if a deleted file is still in use. The journal covers that case. */
	mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY, NULL);
}
