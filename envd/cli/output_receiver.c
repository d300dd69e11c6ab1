#include "cli/output_receiver.h"

#include "base/limits.h"
#include "base/loop.h"

int
output_receiver_start(
    struct output_receiver *receiver, Process__StartRequest *request, struct error *error)
{
	request->positions = request->details = true;
	receiver->heard_ms = clock_ms();
	return remote_call_open(&receiver->call, "/process.Process/Start", &request->base, error);
}

int
output_receiver_connect(struct output_receiver *receiver, struct error *error)
{
	Process__ProcessSelector process = remote_call_selector(receiver->pid);
	Process__ConnectRequest request = PROCESS__CONNECT_REQUEST__INIT;

	request.process = &process;
	request.details = true;
	request.has_resume_from_case = PROCESS__CONNECT_REQUEST__HAS_RESUME_FROM_RESUME_FROM;
	request.resume_from = receiver->position;
	receiver->heard_ms = clock_ms();
	return remote_call_open(&receiver->call, "/process.Process/Connect", &request.base, error);
}

static void
take_event(struct output_receiver *receiver, const Process__ProcessEvent *event)
{
	if (event->event_case == PROCESS__PROCESS_EVENT__EVENT_START) {
		receiver->pid = event->start->pid;
		receiver->position = event->start->position;
		receiver->missing += event->start->missing_bytes;
		receiver->is_attached = true;
		receiver->attachments++;
	} else if (event->event_case == PROCESS__PROCESS_EVENT__EVENT_DATA) {
		/* The three channels are one union. */
		const ProtobufCBinaryData *bytes = &event->data->pty;
		bool is_stderr =
		    event->data->output_case == PROCESS__PROCESS_EVENT__DATA_EVENT__OUTPUT_STDERR;

		receiver->unwritten = (struct span){(const char *)bytes->data, bytes->len};
		receiver->output = is_stderr ? STDERR_FILENO : STDOUT_FILENO;
		receiver->position += bytes->len;
	} else if (event->event_case == PROCESS__PROCESS_EVENT__EVENT_END) {
		receiver->end = event->end;
	}
}

/* Stops at output, so that the daemon is read no faster than that is written. */
static int
take_events(struct output_receiver *receiver, struct error *error)
{
	while (receiver->unwritten.len == 0 && receiver->end == NULL) {
		/* A StartResponse has the same shape. */
		Process__ConnectResponse *reply;

		if (remote_call_next(&receiver->call, &process__connect_response__descriptor,
			&reply, error) != 0)
			return -1;
		if (reply == NULL)
			break;
		if (reply->event != NULL)
			take_event(receiver, reply->event);
	}
	return 0;
}

static int
write_output(struct output_receiver *receiver, struct error *error)
{
	ssize_t len = write(receiver->output, receiver->unwritten.data, receiver->unwritten.len);

	if (len < 0 && errno != EINTR && errno != EAGAIN)
		return error_sys(error, errno, "cannot write the output");
	span_advance(&receiver->unwritten, len > 0 ? (size_t)len : 0);
	return 0;
}

/* Plans another attempt, if there is to be one. The first is made at once. */
static int
lose_connection(struct output_receiver *receiver, struct error *error)
{
	uint64_t now = clock_ms();

	if (receiver->attachments == 0)
		return -1;
	if (receiver->is_attached)
		receiver->lost_ms = now;
	if (!remote_is_away(error) || now - receiver->lost_ms > UPGRADE_INIT_MS)
		return error_set(
		    error, error->code, "lost process %u: %s", receiver->pid, error->message);
	receiver->retry_ms = receiver->is_attached ? now : now + REMOTE_RETRY_PAUSE_MS;
	receiver->is_attached = false;
	remote_call_close(&receiver->call);
	return 0;
}

/* The connection's part of a turn. */
static int
listen_to_daemon(struct output_receiver *receiver, bool is_ready, struct error *error)
{
	uint64_t now = clock_ms();

	if (!receiver->call.exchange.is_open)
		return now >= receiver->retry_ms ? output_receiver_connect(receiver, error) : 0;
	if (is_ready) {
		receiver->heard_ms = now;
		return remote_call_receive(&receiver->call, error);
	}
	/* A start can wait long on its directory, and there is no process to come back to yet. */
	if (receiver->pid != 0 && now - receiver->heard_ms > REMOTE_CALL_SILENCE_MS)
		return error_set(error, ERROR_UNAVAILABLE, "the daemon has stopped answering");
	return 0;
}

int
output_receiver_advance(
    struct output_receiver *receiver, struct pollfd *fds, size_t count, struct error *error)
{
	const struct exchange *exchange = &receiver->call.exchange;
	bool is_writing = receiver->unwritten.len > 0;
	int wait_ms =
	    exchange->is_open || clock_ms() < receiver->retry_ms ? REMOTE_RETRY_PAUSE_MS : 0;

	fds[0] = is_writing ? (struct pollfd){receiver->output, POLLOUT, 0}
			    : (struct pollfd){exchange->is_open ? exchange->fd : -1, POLLIN, 0};
	if (poll(fds, count, wait_ms) < 0)
		return errno == EINTR ? 0 : error_sys(error, errno, "cannot wait");
	if (is_writing) {
		if (fds[0].revents != 0 && write_output(receiver, error) != 0)
			return -1;
		receiver->heard_ms = clock_ms();
	} else if (listen_to_daemon(receiver, fds[0].revents != 0, error) != 0) {
		return lose_connection(receiver, error);
	}
	if (exchange->response.status != 0 && take_events(receiver, error) != 0)
		return lose_connection(receiver, error);
	return receiver->unwritten.len == 0 &&
	    (receiver->end != NULL ||
		(receiver->stop_at != 0 && receiver->position >= receiver->stop_at));
}
