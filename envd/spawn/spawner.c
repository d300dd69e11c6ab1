/*
 * The loop and the thread share a socket pair. A message says no more than "the current job":
 * on the way in it carries the job's descriptors, and on the way out it means that the job is done.
 */
#include "spawn/spawner.h"

#include <dirent.h>
#include <linux/close_range.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/loop.h"

/* Less than a huge page, so that only the part in use is ever resident. */
#define LOOP_STACK_BYTES (1024 * 1024)

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(SPAWNER_JOB_DESCRIPTORS * sizeof(int))];
};

static struct rlimit file_limit;
static int loop_end, thread_end;
static struct poller replies;
static struct task next_turn;
static struct list waiting = LIST_INIT(waiting);
static struct spawner_job *_Atomic current;

/* Sends those descriptors that are not -1. The message's one byte says which they are. */
static int
send_descriptors(int socket, const int *descriptors, size_t count)
{
	union rights rights = {0};
	uint8_t present = 0;
	size_t size = 0;

	for (size_t i = 0; i < count; i++) {
		if (descriptors[i] < 0)
			continue;
		present |= (uint8_t)(1U << i);
		memcpy(CMSG_DATA(&rights.header) + size, &descriptors[i], sizeof(int));
		size += sizeof(int);
	}
	rights.header.cmsg_level = SOL_SOCKET;
	rights.header.cmsg_type = SCM_RIGHTS;
	rights.header.cmsg_len = (socklen_t)CMSG_LEN(size);

	struct msghdr message = {
	    .msg_iov = &(struct iovec){&present, 1},
	    .msg_iovlen = 1,
	    .msg_control = &rights,
	    .msg_controllen = size > 0 ? (socklen_t)CMSG_SPACE(size) : 0,
	};
	return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/* Returns -1 if no message was waiting, or else how many descriptors were lost on the way. */
static int
receive_descriptors(int socket, int *descriptors, size_t count)
{
	union rights rights = {0};
	uint8_t present;
	struct msghdr message = {
	    .msg_iov = &(struct iovec){&present, 1},
	    .msg_iovlen = 1,
	    .msg_control = &rights,
	    .msg_controllen = sizeof rights,
	};
	size_t size = 0;
	int lost = 0;

	if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != 1)
		return -1;
	for (size_t i = 0; i < count; i++) {
		descriptors[i] = -1;
		if ((present & (1U << i)) == 0)
			continue;
		if (CMSG_LEN(size + sizeof(int)) <= rights.header.cmsg_len)
			memcpy(&descriptors[i], CMSG_DATA(&rights.header) + size, sizeof(int));
		else
			lost++;
		size += sizeof(int);
	}
	return lost;
}

static bool
close_between(int first, unsigned last, unsigned flags)
{
	return (unsigned)first > last || syscall(SYS_close_range, first, last, flags) == 0;
}

/*
 * Leaves the thread with descriptors 0 to 2 and its socket. A container's filter may refuse it a
 * table of its own; then it is enough that children inherit nothing.
 */
static void
isolate_descriptors(void)
{
	if (close_between(thread_end + 1, ~0U, CLOSE_RANGE_UNSHARE) &&
	    close_between(STDERR_FILENO + 1, (unsigned)thread_end - 1, 0))
		return;

	bool is_private = unshare(CLONE_FILES) == 0;
	DIR *table = opendir("/proc/thread-self/fd");
	if (table == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(table)) != NULL;) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd <= STDERR_FILENO || fd == thread_end || fd == dirfd(table))
			continue;
		if (is_private)
			close(fd);
		else
			fcntl(fd, F_SETFD, FD_CLOEXEC);
	}
	closedir(table);
}

static void
serve_one_job(void)
{
	int descriptors[SPAWNER_JOB_DESCRIPTORS];
	int lost = receive_descriptors(thread_end, descriptors, countof(descriptors));

	if (lost < 0)
		return;
	struct spawner_job *job = current;
	if (lost > 0)
		job->errnum = EMFILE;
	else
		job->run(job, descriptors);
	for (size_t i = 0; i < countof(descriptors); i++)
		fd_close(&descriptors[i]);
	/* The loop waits for this reply, so it must go. */
	while (send_descriptors(thread_end, NULL, 0) != 0)
		continue;
}

static void
hand_over(struct spawner_job *job)
{
	job->errnum = 0;
	current = job;
	if (send_descriptors(loop_end, job->descriptors, countof(job->descriptors)) == 0)
		return;
	job->errnum = errno;
	current = NULL;
}

static void
run_next(UNUSED struct task *task)
{
	if (current != NULL && receive_descriptors(loop_end, NULL, 0) >= 0)
		current = NULL;
	while (current == NULL && !list_is_empty(&waiting)) {
		struct spawner_job *job =
		    container_of(list_shift(&waiting), struct spawner_job, link);

		hand_over(job);
		job->sent(job);
	}
	poller_set(&replies, list_is_empty(&waiting) ? 0 : UV_READABLE);
}

static void
on_reply(UNUSED struct poller *poller, UNUSED int events)
{
	run_next(NULL);
}

void
spawner_submit(struct spawner_job *job)
{
	list_append(&waiting, &job->link);
	task_schedule(&next_turn, run_next);
}

int
spawner_wait(struct spawner_job *job)
{
	struct pollfd reply = {.fd = loop_end, .events = POLLIN};

	if (current == job) {
		while (receive_descriptors(loop_end, NULL, 0) < 0)
			poll(&reply, 1, -1);
		current = NULL;
		task_schedule(&next_turn, run_next);
	}
	return job->errnum;
}

int
spawner_call(struct spawner_job *job)
{
	if (current != NULL || !list_is_empty(&waiting))
		return EBUSY;
	hand_over(job);
	return spawner_wait(job);
}

const struct rlimit *
spawner_file_limit(void)
{
	return &file_limit;
}

void
spawner_serve(void *(*loop)(void *), void *context)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;
	int ends[2];

	getrlimit(RLIMIT_NOFILE, &file_limit);
	/* If this came ignored, the kernel would reap children and lose their status. */
	signal(SIGCHLD, SIG_DFL);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
	    poller_open(&replies, ends[0], on_reply) != 0)
		fatal("cannot create the spawner's socket: %s", strerror(errno));
	loop_end = ends[0];
	thread_end = ends[1];

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, LOOP_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	int status = pthread_create(&thread, &attributes, loop, context);
	if (status != 0)
		fatal("cannot start the loop's thread: %s", strerror(status));
	pthread_attr_destroy(&attributes);

	/* A handler must never run here, or in a child: it would use the loop's descriptors. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	loop_is_another_thread = true;
	isolate_descriptors();
	for (;;)
		serve_one_job();
}
