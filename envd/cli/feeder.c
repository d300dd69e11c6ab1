#include "cli/feeder.h"

#include "base/limits.h"
#include "base/loop.h"
#include "cli/remote_process.h"

/* With its request, just under what the daemon decodes without a worker. */
#define PIECE_BYTES (RPC_LARGE_BYTES - 64)
#define END_OF_FILE_KEY "\x04"

struct pollfd
feeder_poll(const struct feeder *feeder)
{
	int fd = feeder->state == FEEDER_READING ? STDIN_FILENO
	    : feeder->state == FEEDER_AWAITING   ? feeder->call.exchange.fd
						 : -1;

	return (struct pollfd){.fd = fd, .events = POLLIN};
}

static int
read_piece(struct feeder *feeder, struct error *error)
{
	struct buf *piece = &feeder->piece;
	ssize_t len = read(STDIN_FILENO, buf_reserve(piece, PIECE_BYTES), PIECE_BYTES);

	if (len < 0 && (errno == EINTR || errno == EAGAIN))
		return 0;
	/* A terminal that has hung up says EIO, and nohup leaves a stdin that says EBADF. */
	if (len < 0 && errno != EBADF && !(errno == EIO && feeder->is_terminal))
		return error_sys(error, errno, "cannot read the input");
	feeder->is_last = len <= 0;
	if (len > 0) {
		piece->len = (size_t)len;
		feeder->is_in_line = piece->data[len - 1] != '\n';
	} else if (feeder->is_terminal) {
		/* Within a line, the first only ends that. */
		buf_add(piece, END_OF_FILE_KEY END_OF_FILE_KEY, feeder->is_in_line ? 2 : 1);
	}
	feeder->state = FEEDER_SENDING;
	return 0;
}

static int
send_piece(struct feeder *feeder, uint32_t pid, struct error *error)
{
	Process__ProcessSelector process = remote_process_selector(pid);
	Process__CloseStdinRequest closing = PROCESS__CLOSE_STDIN_REQUEST__INIT;
	Process__SendInputRequest request = PROCESS__SEND_INPUT_REQUEST__INIT;
	Process__ProcessInput input = PROCESS__PROCESS_INPUT__INIT;

	feeder->state = FEEDER_AWAITING;
	closing.process = request.process = &process;
	if (feeder->piece.len == 0)
		return remote_call_send(&feeder->call, feeder->remote,
		    "/process.Process/CloseStdin", &closing.base, error);
	input.input_case = feeder->is_terminal ? PROCESS__PROCESS_INPUT__INPUT_PTY
					       : PROCESS__PROCESS_INPUT__INPUT_STDIN;
	input.pty = (ProtobufCBinaryData){feeder->piece.len, (uint8_t *)feeder->piece.data};
	request.input = &input;
	request.end_position = feeder->position + feeder->piece.len;
	return remote_call_send(
	    &feeder->call, feeder->remote, "/process.Process/SendInput", &request.base, error);
}

static int
await_answer(struct feeder *feeder, struct error *error)
{
	if (remote_call_await(&feeder->call, error) != 0)
		return -1;
	feeder->position += feeder->piece.len;
	feeder->piece.len = 0;
	feeder->state = feeder->is_last ? FEEDER_DONE : FEEDER_READING;
	return 0;
}

void
feeder_reconnect(struct feeder *feeder)
{
	remote_call_close(&feeder->call);
	if (feeder->state == FEEDER_AWAITING)
		feeder->state = FEEDER_SENDING;
}

int
feeder_turn(struct feeder *feeder, uint32_t pid, bool is_ready, struct error *error)
{
	int result = 0;

	if (feeder->state == FEEDER_READING && is_ready && read_piece(feeder, error) != 0)
		return -1;
	if (feeder->state == FEEDER_AWAITING && is_ready)
		result = await_answer(feeder, error);
	else if (feeder->state == FEEDER_SENDING && clock_ms() >= feeder->retry_ms)
		result = send_piece(feeder, pid, error);
	if (result == 0)
		return 0;

	if (error->code == ERROR_NOT_FOUND || error->code == ERROR_FAILED_PRECONDITION) {
		feeder->state = FEEDER_DONE;
	} else if (remote_is_away(error) || error->code == ERROR_RESOURCE_EXHAUSTED) {
		feeder_reconnect(feeder);
		feeder->retry_ms = clock_ms() + REMOTE_RETRY_PAUSE_MS;
	} else {
		return -1;
	}
	return 0;
}

void
feeder_close(struct feeder *feeder)
{
	remote_call_close(&feeder->call);
	buf_free(&feeder->piece);
}
