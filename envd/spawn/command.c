/*
 * A command is complete when its child exits, even if something that it started still holds the
 * pipes. One that times out is reported at once, and freed when its start is over.
 */
#include "spawn/command.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "spawn/spawn.h"

#define WRITER_NAME "sysfs-write"

struct capture {
	int fd, child_fd;
	struct poller poller;
	struct buf text;
};

struct command {
	struct arena strings;
	const char *name;
	const char *write_to;
	struct spawn *spawn; /* while it starts */
	struct child *child;
	struct capture captures[2];
	struct timer timer;
	uint64_t timeout_ms;
	int pipe_errnum;
	command_fn *done; /* NULL once called */
	void *context;
};

static void
capture_close(struct capture *capture)
{
	poller_close(&capture->poller);
	fd_close(&capture->fd);
}

/* One read can fill the capture, so one more after the exit gets all that would be kept. */
static void
capture_read(struct capture *capture)
{
	char chunk[COMMAND_CAPTURE_BYTES];

	if (capture->fd < 0)
		return;
	ssize_t len = read(capture->fd, chunk, sizeof chunk);
	if (len > 0)
		buf_add(&capture->text, chunk,
		    min_size((size_t)len, COMMAND_CAPTURE_BYTES - capture->text.len));
	else if (len == 0 || errno != EAGAIN)
		capture_close(capture);
}

static void
on_readable(struct poller *poller, UNUSED int events)
{
	capture_read(container_of(poller, struct capture, poller));
}

static int
capture_open(struct capture *capture)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return -1;
	capture->fd = ends[0];
	capture->child_fd = ends[1];
	if (poller_open(&capture->poller, capture->fd, on_readable) != 0)
		return -1;
	poller_set(&capture->poller, UV_READABLE);
	return 0;
}

static struct command *
command_new(const char *name, command_fn *done, void *context)
{
	struct command *command = xmalloc(sizeof *command);

	*command = (struct command){
	    .captures = {{.fd = -1, .child_fd = -1}, {.fd = -1, .child_fd = -1}},
	    .done = done,
	    .context = context,
	};
	command->name = arena_strdup(&command->strings, name);
	return command;
}

static void
command_free(struct command *command)
{
	for (size_t i = 0; i < countof(command->captures); i++) {
		capture_close(&command->captures[i]);
		fd_close(&command->captures[i].child_fd);
		buf_free(&command->captures[i].text);
	}
	timer_stop(&command->timer);
	child_release(command->child);
	arena_free(&command->strings);
	free(command);
}

static void
finish(struct command *command, struct command_result *result)
{
	command_fn *done = command->done;

	command->done = NULL;
	result->output = buf_span(&command->captures[0].text);
	result->errors = buf_span(&command->captures[1].text);
	if (done != NULL)
		done(command->context, result);
	if (command->spawn == NULL)
		command_free(command);
}

static void
explain_ending(const struct command *command, int status, struct error *error)
{
	struct span errors = span_trim(buf_span(&command->captures[1].text));
	char *ending = child_describe_status(status);

	if (command->write_to != NULL && WIFEXITED(status))
		error_sys(error, WEXITSTATUS(status), "cannot write '%s'", command->write_to);
	else
		error_set(error, ERROR_INTERNAL, "%s failed with %s%s%.*s", command->name, ending,
		    errors.len > 0 ? ": " : "", SPAN_ARG(errors));
	free(ending);
}

static void
on_exited(void *context, int status)
{
	struct command *command = context;
	struct command_result result = {.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1};
	struct error error;

	for (size_t i = 0; i < countof(command->captures); i++)
		capture_read(&command->captures[i]);
	if (status != 0) {
		explain_ending(command, status, &error);
		result.failure = &error;
	}
	finish(command, &result);
}

static void
on_started(void *context, struct child *child, const struct error *failure)
{
	struct command *command = context;

	command->spawn = NULL;
	command->child = child;
	if (child != NULL && command->done != NULL) {
		child_on_exit(child, on_exited, command);
		return;
	}
	if (child != NULL)
		child_signal_group(child, SIGKILL);
	finish(command, &(struct command_result){.failure = failure, .exit_code = -1});
}

static void
on_timeout(struct timer *timer)
{
	struct command *command = container_of(timer, struct command, timer);
	struct error error;

	if (command->spawn != NULL)
		spawn_kill(command->spawn);
	else
		child_signal_group(command->child, SIGKILL);
	error_set(&error, ERROR_DEADLINE_EXCEEDED, "%s did not finish within %" PRIu64 " ms",
	    command->name, command->timeout_ms);
	finish(command,
	    &(struct command_result){.failure = &error, .exit_code = -1, .timed_out = true});
}

static void
on_no_pipe(struct timer *timer)
{
	struct command *command = container_of(timer, struct command, timer);
	struct error error;

	error_sys(&error, command->pipe_errnum, "cannot create a pipe for %s", command->name);
	on_started(command, NULL, &error);
}

static void
start(struct command *command, const char *const argv[])
{
	size_t count = 0;

	while (argv[count] != NULL)
		count++;
	char **copy = arena_alloc(&command->strings, (count + 1) * sizeof *copy);
	for (size_t i = 0; i < count; i++)
		copy[i] = arena_strdup(&command->strings, argv[i]);

	const struct spawn_plan plan = {
	    .argv = copy,
	    .envp = environ,
	    .stdio = {-1, command->captures[0].child_fd, command->captures[1].child_fd},
	    .script = -1,
	    .cgroup = -1,
	    .write_to = command->write_to,
	};
	command->spawn = spawn_start(&plan, on_started, command);
}

void
command_run(const char *const argv[], uint64_t timeout_ms, command_fn *done, void *context)
{
	struct command *command = command_new(argv[0], done, context);

	if (capture_open(&command->captures[0]) != 0 || capture_open(&command->captures[1]) != 0) {
		command->pipe_errnum = errno;
		timer_start(&command->timer, 0, on_no_pipe);
		return;
	}
	command->timeout_ms = timeout_ms;
	timer_start(&command->timer, timeout_ms, on_timeout);
	start(command, argv);
}

struct command *
command_write(const char *path, const char *text, command_fn *done, void *context)
{
	struct command *command = command_new(WRITER_NAME, done, context);

	command->write_to = arena_strdup(&command->strings, path);
	start(command, (const char *[]){WRITER_NAME, text, NULL});
	return command;
}

pid_t
command_pid(const struct command *command)
{
	return command->child != NULL ? child_pid(command->child) : 0;
}

struct command *
command_adopt(pid_t pid, command_fn *done, void *context)
{
	struct command *command = command_new("an inherited child", done, context);

	command->child = child_new(pid);
	child_on_exit(command->child, on_exited, command);
	return command;
}
