#include "process/channels.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/file.h"
#include "base/worker.h"
#include "spawn/proc.h"

static const struct channels none = {{-1, -1, -1}, {-1, -1, -1}};

void
channels_close(int ends[3])
{
	int previous = -1;

	/* A child's terminal is the same descriptor three times. */
	for (size_t i = 0; i < 3; i++) {
		if (ends[i] >= 0 && ends[i] != previous)
			close(ends[i]);
		previous = ends[i];
		ends[i] = -1;
	}
}

static int
discard(struct channels *channels)
{
	channels_close(channels->ours);
	channels_close(channels->theirs);
	return -1;
}

/* Makes the newest descriptor the user's, unless the daemon cannot spare it. */
static int
grant(int fd, const struct user *user)
{
	if (descriptor_is_in_reserve(fd)) {
		errno = EMFILE;
		return -1;
	}
	if (user->uid == geteuid() || fchown(fd, user->uid, (gid_t)-1) == 0)
		return 0;
	/* gVisor refuses it for a pipe, and so does Linux without CAP_CHOWN. */
	return errno == EPERM ? 0 : -1;
}

static int
open_pipe(struct channels *channels, int number, const struct user *user)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return -1;
	channels->ours[number] = ends[number == STDIN_FILENO];
	channels->theirs[number] = ends[number != STDIN_FILENO];
	return grant(ends[1], user);
}

int
channels_open_pipes(
    struct channels *channels, const struct user *user, bool has_stdin, struct error *error)
{
	*channels = none;
	for (int number = has_stdin ? STDIN_FILENO : STDOUT_FILENO; number <= STDERR_FILENO;
	     number++) {
		if (open_pipe(channels, number, user) != 0) {
			error_sys(error, errno, "cannot create a pipe");
			return discard(channels);
		}
	}
	return 0;
}

int
channels_take_back_pipe(pid_t pid, int number)
{
	int target = proc_open_descriptor(pid, "fd", number, O_PATH), writer = -1;
	struct stat status;

	if (fstat(target, &status) == 0 && S_ISFIFO(status.st_mode))
		writer = proc_open_descriptor(pid, "fd", number, O_WRONLY);
	bool is_broken = writer >= 0 && channels_peer_has_closed(writer);
	fd_close(&writer);
	fd_close(&target);
	return is_broken ? proc_open_descriptor(pid, "fd", number, O_RDONLY) : -1;
}

static int
open_terminal(struct channels *channels, const struct user *user)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	int master = channels->ours[0] = open("/dev/ptmx", flags);
	struct termios settings;
	char path[sizeof "/dev/pts/2147483647"];

	if (master < 0 || unlockpt(master) != 0 || ptsname_r(master, path, sizeof path) != 0)
		return -1;
	if ((channels->ours[1] = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0)
		return -1;

	/* By name, since gVisor has no TIOCGPTPEER. */
	int peer = open(path, flags);
	channels->theirs[0] = channels->theirs[1] = channels->theirs[2] = peer;
	if (peer < 0 || grant(peer, user) != 0 || tcgetattr(peer, &settings) != 0)
		return -1;
	/* Otherwise a backspace takes one byte off a character. */
	settings.c_iflag |= IUTF8;
	return tcsetattr(peer, TCSANOW, &settings);
}

int
channels_open_terminal(struct channels *channels, const struct user *user,
    struct terminal_size size, struct error *error)
{
	*channels = none;
	if (open_terminal(channels, user) != 0) {
		if (errno == ENOSPC)
			error_set(error, ERROR_RESOURCE_EXHAUSTED,
			    "cannot open a terminal: the kernel's limit on terminals is reached");
		else
			error_sys(error, errno, "cannot open a terminal");
		/* A client would take not_found to mean its process. */
		if (error->code == ERROR_NOT_FOUND)
			error->code = ERROR_INTERNAL;
		return discard(channels);
	}
	return channels_resize_terminal(channels->ours[0], size, error) == 0 ? 0
									     : discard(channels);
}

int
channels_resize_terminal(int terminal, struct terminal_size size, struct error *error)
{
	const struct winsize window = {
	    .ws_col = (uint16_t)size.cols, .ws_row = (uint16_t)size.rows};
	struct winsize before = {0};
	pid_t foreground = 0;

	if (size.cols > UINT16_MAX || size.rows > UINT16_MAX)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "a terminal cannot be %u by %u: the most is %u each way", size.cols, size.rows,
		    UINT16_MAX);
	if (ioctl(terminal, TIOCGWINSZ, &before) != 0 || ioctl(terminal, TIOCSWINSZ, &window) != 0)
		return error_sys(error, errno, "cannot resize the terminal");
	/* The kernel signals only a change, but a client that has reconnected needs a repaint. */
	if (memcmp(&before, &window, sizeof window) == 0 &&
	    ioctl(terminal, TIOCGPGRP, &foreground) == 0 && foreground > 1)
		kill(-foreground, SIGWINCH);
	return 0;
}

bool
channels_peer_has_closed(int fd)
{
	struct pollfd probe = {.fd = fd};

	return poll(&probe, 1, 0) > 0;
}

void
channels_close_pipe(int *fd)
{
	if (*fd < 0 || channels_peer_has_closed(*fd))
		fd_close(fd);
	else
		worker_close(*fd);
	*fd = -1;
}
