/*
 * envd exec. One poll waits for the process's output, for input, and for signals, which a handler
 * notes in a pipe. Input and signals wait while the connection is being made again.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <time.h>

#include "base/loop.h"
#include "cli/commands.h"
#include "cli/input_sender.h"
#include "cli/output_receiver.h"
#include "spawn/child.h"

/* How long a signal waits for a connection, before the client gives up. */
#define SIGNAL_WAIT_MS 3000
/* How long a command with a terminal has after SIGTERM or SIGHUP, before the client hangs up. */
#define HANG_UP_WAIT_MS 1000
#define SIGNAL_STATUS(number) (128 + (number))

enum {
	FOR_OUTPUT,
	FOR_INPUT,
	FOR_SIGNALS,
};

struct exec {
	const struct invocation *invocation;
	struct output_receiver receiver;
	struct input_sender sender;
	Process__PTY pty;
	Process__PTY__Size size;
	bool is_resized;
	uint8_t held_signal; /* or 0 */
	uint64_t held_ms;
	bool has_passed_interrupt;
	uint8_t parting_signal; /* or 0 */
	uint64_t parting_ms;
	bool is_raw;
	struct termios usual;
};

static int signal_pipe[2];
/* It sends SIGURG, which is ignored by default, so that an alarm still ends the client. */
static timer_t reminder;

static void
on_signal(int number)
{
	int saved = errno;
	UNUSED ssize_t len = write(signal_pipe[1], &(uint8_t){(uint8_t)number}, 1);

	if (number == SIGINT)
		cli_interruption = SIGINT;
	/* Interrupts a write that begins only after this, and blocks. */
	timer_settime(reminder, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL);
	errno = saved;
}

static void
on_reminder(UNUSED int number)
{
}

/* Without SA_RESTART, so that a stdout that nobody reads cannot hold a signal back. */
static int
catch_signals(bool has_terminal, struct error *error)
{
	static const int passed[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
	struct sigaction action = {.sa_handler = on_signal}, old;
	struct sigevent expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};

	if (pipe2(signal_pipe, O_NONBLOCK) != 0)
		return error_sys(error, errno, "cannot make a pipe");
	/* The command is still worth running without it. */
	timer_create(CLOCK_MONOTONIC, &expiry, &reminder);
	sigaction(SIGURG, &(struct sigaction){.sa_handler = on_reminder}, NULL);
	for (size_t i = 0; i < countof(passed) - !has_terminal; i++) {
		/* What nohup has ignored stays so. */
		if (sigaction(passed[i], &action, &old) == 0 && old.sa_handler == SIG_IGN)
			sigaction(passed[i], &old, NULL);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTIN, SIG_IGN);
	return 0;
}

static Process__PTY *
measure_terminal(struct exec *exec)
{
	struct winsize size = {0};

	if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0)
		ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	exec->size = (Process__PTY__Size)PROCESS__PTY__SIZE__INIT;
	exec->size.cols = size.ws_col > 0 ? size.ws_col : 80;
	exec->size.rows = size.ws_row > 0 ? size.ws_row : 24;
	exec->pty = (Process__PTY)PROCESS__PTY__INIT;
	exec->pty.size = &exec->size;
	return &exec->pty;
}

/* A job in the background leaves the terminal alone until it is brought back. */
static void
make_raw(struct exec *exec)
{
	if (exec->is_raw || !exec->invocation->has_terminal || input_sender_is_in_background() ||
	    tcgetattr(STDIN_FILENO, &exec->usual) != 0)
		return;
	struct termios raw = exec->usual;
	cfmakeraw(&raw);
	exec->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static bool
stdin_is_null(void)
{
	struct stat status;

	return fstat(STDIN_FILENO, &status) == 0 && S_ISCHR(status.st_mode) &&
	    status.st_rdev == makedev(1, 3);
}

/* NAME=VALUE, or NAME for the value that it has here, if it has one. */
static void
add_variable(Process__ProcessConfig *config, const char *text, struct arena *arena)
{
	Process__ProcessConfig__EnvsEntry *entry = arena_alloc(arena, sizeof *entry);
	size_t len = strcspn(text, "=");

	*entry = (Process__ProcessConfig__EnvsEntry)PROCESS__PROCESS_CONFIG__ENVS_ENTRY__INIT;
	entry->key = arena_copy(arena, text, len);
	entry->value = text[len] == '=' ? arena_strdup(arena, text + len + 1) : getenv(text);
	if (entry->value == NULL)
		return;
	config->envs = arena_grow_array(arena, config->envs, config->n_envs, sizeof(void *));
	config->envs[config->n_envs++] = entry;
}

static int
start(struct exec *exec, struct error *error)
{
	const struct invocation *invocation = exec->invocation;
	Process__ProcessConfig config = PROCESS__PROCESS_CONFIG__INIT;
	Process__StartRequest request = PROCESS__START_REQUEST__INIT;
	struct arena arena = {0};

	request.process = &config;
	config.cmd = invocation->operands[0];
	config.args = invocation->operands + 1;
	config.n_args = invocation->operand_count - 1;
	if (invocation->directory != NULL) {
		config.has_cwd_case = PROCESS__PROCESS_CONFIG__HAS_CWD_CWD;
		config.cwd = (char *)invocation->directory;
	}
	if (invocation->has_terminal) {
		request.has_pty_case = PROCESS__START_REQUEST__HAS_PTY_PTY;
		request.pty = measure_terminal(exec);
		add_variable(&config, "TERM", &arena);
	} else if (stdin_is_null()) {
		request.has_stdin_case = PROCESS__START_REQUEST__HAS_STDIN_STDIN;
		request.stdin = false;
		exec->sender.state = INPUT_SENDER_DONE;
	}
	for (size_t i = 0; i < invocation->variable_count; i++)
		add_variable(&config, invocation->variables[i], &arena);
	int result = output_receiver_start(&exec->receiver, &request, error);
	arena_free(&arena);
	return result;
}

static int
resize(struct exec *exec, struct error *error)
{
	Process__ProcessSelector process = remote_call_selector(exec->receiver.pid);
	Process__UpdateRequest request = PROCESS__UPDATE_REQUEST__INIT;

	request.process = &process;
	request.has_pty_case = PROCESS__UPDATE_REQUEST__HAS_PTY_PTY;
	request.pty = measure_terminal(exec);
	return remote_call_once(
	    &exec->invocation->remote, "/process.Process/Update", &request.base, error);
}

/*
 * Returns 1 when it is time to hang up, 0 or -1. A call that fails for any other reason than a lost
 * connection would fail again.
 */
static int
pass_signals(struct exec *exec, bool is_ready, struct error *error)
{
	const struct output_receiver *receiver = &exec->receiver;
	uint8_t number;

	if (is_ready && read(signal_pipe[0], &number, 1) == 1) {
		exec->is_resized |= number == SIGWINCH;
		exec->held_signal = number == SIGWINCH ? 0 : number;
		exec->held_ms = clock_ms();
		if (exec->invocation->has_terminal && (number == SIGTERM || number == SIGHUP) &&
		    exec->parting_signal == 0) {
			exec->parting_signal = number;
			exec->parting_ms = exec->held_ms + HANG_UP_WAIT_MS;
		}
	}
	if (exec->is_resized && receiver->is_attached)
		exec->is_resized = resize(exec, error) != 0 && remote_is_away(error);
	if (exec->held_signal != 0 && receiver->is_attached) {
		bool is_passed = remote_call_signal(receiver->call.remote, receiver->pid,
				     exec->held_signal, error) == 0;

		exec->has_passed_interrupt |= is_passed && exec->held_signal == SIGINT;
		if (is_passed || !remote_is_away(error))
			exec->held_signal = 0;
	}
	if (exec->held_signal != 0 && clock_ms() - exec->held_ms > SIGNAL_WAIT_MS)
		return error_set(error, ERROR_UNAVAILABLE,
		    "cannot pass on signal %d, as the daemon does not answer; the command may "
		    "still run",
		    exec->held_signal);
	return exec->parting_signal != 0 && exec->held_signal == 0 && clock_ms() > exec->parting_ms;
}

static int
relay(struct exec *exec, struct error *error)
{
	struct output_receiver *receiver = &exec->receiver;
	int result = 0;

	while (result == 0) {
		make_raw(exec);
		unsigned attachments = receiver->attachments;
		struct pollfd fds[] = {
		    [FOR_INPUT] = receiver->is_attached ? input_sender_poll(&exec->sender)
							: (struct pollfd){.fd = -1},
		    [FOR_SIGNALS] = {.fd = exec->held_signal == 0 ? signal_pipe[0] : -1,
			.events = POLLIN},
		};

		if ((result = output_receiver_advance(receiver, fds, countof(fds), error)) != 0)
			break;
		if (receiver->attachments != attachments)
			input_sender_reconnect(&exec->sender);
		if (receiver->is_attached)
			result = input_sender_advance(
			    &exec->sender, receiver->pid, fds[FOR_INPUT].revents != 0, error);
		if (result == 0)
			result = pass_signals(exec, fds[FOR_SIGNALS].revents != 0, error);
	}
	if (exec->is_raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &exec->usual);
	return result < 0 ? -1 : 0;
}

/* As a shell reports it. The end event has only words for a signal. */
static int
exit_status(const Process__ProcessEvent__EndEvent *end, struct error *error)
{
	for (int number = 1; !end->exited && number < NSIG; number++) {
		char *words = child_describe_status(number);
		bool is_match = strcmp(words, end->status) == 0;

		free(words);
		if (is_match && number == SIGINT)
			cli_interruption = SIGINT;
		if (is_match)
			return SIGNAL_STATUS(number);
	}
	if (end->exited && end->exit_code >= 0)
		return end->exit_code;
	return error_set(error, ERROR_UNKNOWN, "the command ended with: %s", end->status);
}

static int
conclude(const struct exec *exec, int result, struct error *error)
{
	const struct output_receiver *receiver = &exec->receiver;
	struct error ignored;

	if (result != 0 || receiver->end == NULL) {
		/* The command gets what it would from a local pipe or terminal that has gone. */
		bool is_unread =
		    result != 0 && error->errnum == EPIPE && error->code != ERROR_UNAVAILABLE;

		if (receiver->is_attached)
			remote_call_signal(receiver->call.remote, receiver->pid,
			    is_unread ? SIGPIPE : SIGHUP, &ignored);
		if (result == 0)
			return SIGNAL_STATUS(exec->parting_signal);
		return is_unread ? SIGNAL_STATUS(SIGPIPE) : -1;
	}
	/* An interrupt is spent only on a command that was there to get it, and has outlived it. */
	if (exec->has_passed_interrupt &&
	    (receiver->end->details == NULL ||
		receiver->end->details->cause != PROCESS__END_CAUSE__END_CAUSE_CLIENT))
		cli_interruption = 0;
	if (receiver->missing > 0 && !exec->invocation->has_terminal)
		return error_set(error, ERROR_DATA_LOSS,
		    "%" PRIu64 " bytes of output were lost while the connection was down; the "
		    "command ended with: %s",
		    receiver->missing, receiver->end->status);
	return exit_status(receiver->end, error);
}

int
exec_run(const struct invocation *invocation, struct error *error)
{
	struct exec exec = {
	    .invocation = invocation,
	    .receiver = {.call.remote = &invocation->remote},
	    .sender = {.call.remote = &invocation->remote, .is_terminal = invocation->has_terminal},
	};

	if (invocation->has_no_input) {
		close(STDIN_FILENO);
		open("/dev/null", O_RDONLY);
	}
	int result = catch_signals(invocation->has_terminal, error) != 0 || start(&exec, error) != 0
	    ? -1
	    : relay(&exec, error);
	int status = conclude(&exec, result, error);
	remote_call_close(&exec.receiver.call);
	input_sender_close(&exec.sender);
	return status;
}
