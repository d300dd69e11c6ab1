#include "cli/input_sender.h"

#include "base/limits.h"
#include "base/loop.h"

/* With its request, just under what the daemon decodes without a worker. */
#define PIECE_BYTES (RPC_LARGE_BYTES - 64)
#define END_OF_FILE_KEY "\x04"

bool
input_sender_is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

struct pollfd
input_sender_poll(const struct input_sender *sender)
{
	int fd = sender->state == INPUT_SENDER_AWAITING ? sender->call.exchange.fd : -1;

	if (sender->state == INPUT_SENDER_READING && !input_sender_is_in_background())
		fd = STDIN_FILENO;
	return (struct pollfd){.fd = fd, .events = POLLIN};
}

static int
read_piece(struct input_sender *sender, struct error *error)
{
	struct buf *piece = &sender->piece;
	ssize_t len = read(STDIN_FILENO, buf_reserve(piece, PIECE_BYTES), PIECE_BYTES);

	if (len < 0 && (errno == EINTR || errno == EAGAIN || input_sender_is_in_background()))
		return 0;
	/* A terminal that has hung up says EIO, and nohup leaves a stdin that says EBADF. */
	if (len < 0 && errno != EBADF && !(errno == EIO && sender->is_terminal))
		return error_sys(error, errno, "cannot read the input");
	sender->is_last = len <= 0;
	if (len > 0) {
		piece->len = (size_t)len;
		sender->is_in_line = piece->data[len - 1] != '\n';
	} else if (sender->is_terminal) {
		/* Within a line, the first only ends that. */
		buf_add(piece, END_OF_FILE_KEY END_OF_FILE_KEY, sender->is_in_line ? 2 : 1);
	}
	sender->state = INPUT_SENDER_SENDING;
	return 0;
}

static int
send_piece(struct input_sender *sender, uint32_t pid, struct error *error)
{
	Process__ProcessSelector process = remote_call_selector(pid);
	Process__CloseStdinRequest closing = PROCESS__CLOSE_STDIN_REQUEST__INIT;
	Process__SendInputRequest request = PROCESS__SEND_INPUT_REQUEST__INIT;
	Process__ProcessInput input = PROCESS__PROCESS_INPUT__INIT;

	sender->state = INPUT_SENDER_AWAITING;
	closing.process = request.process = &process;
	if (sender->piece.len == 0)
		return remote_call_send(
		    &sender->call, "/process.Process/CloseStdin", &closing.base, error);
	input.input_case = sender->is_terminal ? PROCESS__PROCESS_INPUT__INPUT_PTY
					       : PROCESS__PROCESS_INPUT__INPUT_STDIN;
	input.pty = (ProtobufCBinaryData){sender->piece.len, (uint8_t *)sender->piece.data};
	request.input = &input;
	request.end_position = sender->position + sender->piece.len;
	return remote_call_send(&sender->call, "/process.Process/SendInput", &request.base, error);
}

static int
await_answer(struct input_sender *sender, struct error *error)
{
	if (remote_call_await(&sender->call, error) != 0)
		return -1;
	sender->position += sender->piece.len;
	sender->piece.len = 0;
	sender->state = sender->is_last ? INPUT_SENDER_DONE : INPUT_SENDER_READING;
	return 0;
}

void
input_sender_reconnect(struct input_sender *sender)
{
	remote_call_close(&sender->call);
	if (sender->state == INPUT_SENDER_AWAITING)
		sender->state = INPUT_SENDER_SENDING;
}

int
input_sender_advance(struct input_sender *sender, uint32_t pid, bool is_ready, struct error *error)
{
	int result = 0;

	if (sender->state == INPUT_SENDER_READING && is_ready && read_piece(sender, error) != 0)
		return -1;
	if (sender->state == INPUT_SENDER_AWAITING && is_ready)
		result = await_answer(sender, error);
	else if (sender->state == INPUT_SENDER_SENDING && clock_ms() >= sender->retry_ms)
		result = send_piece(sender, pid, error);
	if (result == 0)
		return 0;

	if (error->code == ERROR_NOT_FOUND || error->code == ERROR_FAILED_PRECONDITION) {
		sender->state = INPUT_SENDER_DONE;
	} else if (remote_is_away(error) || error->code == ERROR_RESOURCE_EXHAUSTED) {
		input_sender_reconnect(sender);
		sender->retry_ms = clock_ms() + REMOTE_RETRY_PAUSE_MS;
	} else {
		return -1;
	}
	return 0;
}

void
input_sender_close(struct input_sender *sender)
{
	remote_call_close(&sender->call);
	buf_free(&sender->piece);
}
