#include "host/metrics/oom.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/loop.h"
#include "process/oom_notice.h"

#define KILLS_KEPT 32
/* A read that has no room for the whole record fails. */
#define RECORD_BYTES 8192
#define RECORDS_PER_TURN 64
#define QUICK_RETRIES 5
#define QUICK_RETRY_MS 1000
#define SLOW_RETRY_MS (30 * 60 * 1000)
/* The priority includes the facility, and only the kernel itself can write with facility 0. */
#define KERNEL_PRIORITY_MAX 7
/* Its inode has this number on every machine. */
#define FIRST_PID_NAMESPACE 0xEFFFFFFC

static struct {
	int fd;
	struct poller poller;
	struct timer reopening;
	unsigned failures;
	bool is_hosted;
	bool is_at_end, is_past_history;
	size_t count; /* of all kills seen; the newest are kept, in a ring */
	struct oom_kill kills[KILLS_KEPT];
} kmsg = {.fd = -1};

/* The name is the victim's own choice, so it runs to the last place where it could end. */
static struct span
name_of_victim(struct span text, uint64_t *pid)
{
	static const char ending[] = ") total-vm:";

	if (span_to_u64(span_cut(&text, ' '), pid) && span_skip_prefix(&text, "(")) {
		for (size_t end = text.len; end >= strlen(ending); end--) {
			if (memcmp(text.data + end - strlen(ending), ending, strlen(ending)) == 0)
				return (struct span){text.data, end - strlen(ending)};
		}
	}
	return span_of("Unknown");
}

bool
oom_parse_record(struct span record, struct oom_kill *kill)
{
	struct span message = span_cut(&record, '\n');
	struct span fields = span_cut(&message, ';');
	uint64_t priority;

	if (!span_to_u64(span_cut(&fields, ','), &priority) || priority > KERNEL_PRIORITY_MAX ||
	    !span_to_u64(span_cut(&fields, ','), &kill->sequence))
		return false;
	if (!span_skip_prefix(&message, "Out of memory: ") &&
	    !span_skip_prefix(&message, "Out of memory (oom_kill_allocating_task): ") &&
	    !span_skip_prefix(&message, "Memory cgroup out of memory: "))
		return false;
	if (!span_skip_prefix(&message, "Killed process "))
		return false;

	uint64_t pid = 0;
	struct span name = name_of_victim(message, &pid);
	kill->pid = pid <= INT32_MAX ? (pid_t)pid : 0;
	snprintf(kill->process, sizeof kill->process, "%.*s", SPAN_ARG(name));
	return true;
}

static void open_log(struct timer *);

static void
start_over(int errnum)
{
	struct error error;

	poller_close(&kmsg.poller);
	fd_close(&kmsg.fd);
	kmsg.count = 0;
	kmsg.is_at_end = kmsg.is_past_history = false;
	/* A container has no such file, and never will. */
	if (!kmsg.is_hosted)
		return;
	if (kmsg.failures++ == 0) {
		error_sys(&error, errnum, "cannot read '/dev/kmsg'");
		log_failure(LOG_LEVEL_WARN, "envd", "OOM kills are not reported", &error);
	}
	timer_start(&kmsg.reopening, kmsg.failures < QUICK_RETRIES ? QUICK_RETRY_MS : SLOW_RETRY_MS,
	    open_log);
}

/* In a container, the log's pids are not ours. */
static bool
has_kernels_pids(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/pid", &namespace) != 0 ||
	    namespace.st_ino == FIRST_PID_NAMESPACE;
}

static void
note_kill(const struct oom_kill *kill)
{
	kmsg.kills[kmsg.count++ % KILLS_KEPT] = *kill;
	if (kmsg.is_past_history)
		oom_notice_report_kill(
		    kill->pid > 0 && has_kernels_pids() ? kill->pid : -1, kill->process);
}

static void
read_some(void)
{
	char record[RECORD_BYTES];
	struct oom_kill kill;

	kmsg.is_at_end = false;
	for (int i = 0; i < RECORDS_PER_TURN && kmsg.fd >= 0 && !kmsg.is_at_end; i++) {
		ssize_t len = read(kmsg.fd, record, sizeof record);
		int errnum = len < 0 ? errno : EIO;

		if (len > 0) {
			if (oom_parse_record((struct span){record, (size_t)len}, &kill))
				note_kill(&kill);
		} else if (errnum == EAGAIN) {
			kmsg.is_at_end = kmsg.is_past_history = true;
			kmsg.failures = 0;
		} else if (errnum != EINTR && errnum != EPIPE) {
			/* EPIPE only says that some records were overwritten unread. */
			start_over(errnum);
		}
	}
}

static void
on_readable(UNUSED struct poller *poller, UNUSED int events)
{
	read_some();
}

static void
open_log(UNUSED struct timer *timer)
{
	kmsg.fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (kmsg.fd < 0 || poller_open(&kmsg.poller, kmsg.fd, on_readable) != 0) {
		start_over(errno);
		return;
	}
	poller_set(&kmsg.poller, UV_READABLE);
	if (!kmsg.is_hosted)
		kmsg.is_past_history = lseek(kmsg.fd, 0, SEEK_END) >= 0;
}

/* A kill comes after a long report, with a record for each process. */
static void
catch_up(void)
{
	do
		read_some();
	while (kmsg.fd >= 0 && kmsg.is_past_history && !kmsg.is_at_end);
}

void
oom_start(bool is_hosted)
{
	kmsg.is_hosted = is_hosted;
	oom_notice_catch_up = catch_up;
	open_log(NULL);
}

void
oom_put_kills(struct json_writer *json, const char *key)
{
	read_some();
	if (!kmsg.is_hosted || !kmsg.is_at_end)
		return;
	json_begin_array(json, key);
	for (size_t i = kmsg.count - min_size(kmsg.count, KILLS_KEPT); i < kmsg.count; i++) {
		json_begin_object(json, NULL);
		json_put_uint(json, "seq", kmsg.kills[i % KILLS_KEPT].sequence);
		json_put_string(json, "process", kmsg.kills[i % KILLS_KEPT].process);
		json_end_object(json);
	}
	json_end_array(json);
}
