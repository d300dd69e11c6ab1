#include "cli/follower.h"

#include "base/limits.h"
#include "base/loop.h"
#include "cli/remote_process.h"

int
follower_start(struct follower *follower, Process__StartRequest *request, struct error *error)
{
	request->positions = true;
	follower->heard_ms = clock_ms();
	return remote_call_open(
	    &follower->call, follower->remote, "/process.Process/Start", &request->base, error);
}

int
follower_connect(struct follower *follower, struct error *error)
{
	Process__ProcessSelector process = remote_process_selector(follower->pid);
	Process__ConnectRequest request = PROCESS__CONNECT_REQUEST__INIT;

	request.process = &process;
	request.has_resume_from_case = PROCESS__CONNECT_REQUEST__HAS_RESUME_FROM_RESUME_FROM;
	request.resume_from = follower->position;
	follower->heard_ms = clock_ms();
	return remote_call_open(
	    &follower->call, follower->remote, "/process.Process/Connect", &request.base, error);
}

static void
take_event(struct follower *follower, const Process__ProcessEvent *event)
{
	if (event->event_case == PROCESS__PROCESS_EVENT__EVENT_START) {
		follower->pid = event->start->pid;
		follower->position = event->start->position;
		follower->missing += event->start->missing_bytes;
		follower->is_attached = true;
		follower->attachments++;
	} else if (event->event_case == PROCESS__PROCESS_EVENT__EVENT_DATA) {
		/* The three channels are one union. */
		const ProtobufCBinaryData *bytes = &event->data->pty;
		bool is_stderr =
		    event->data->output_case == PROCESS__PROCESS_EVENT__DATA_EVENT__OUTPUT_STDERR;

		follower->unwritten = (struct span){(const char *)bytes->data, bytes->len};
		follower->output = is_stderr ? STDERR_FILENO : STDOUT_FILENO;
		follower->position += bytes->len;
	} else if (event->event_case == PROCESS__PROCESS_EVENT__EVENT_END) {
		follower->end = event->end;
	}
}

/* Stops at output, so that the daemon is read no faster than that is written. */
static int
take_events(struct follower *follower, struct error *error)
{
	while (follower->unwritten.len == 0 && follower->end == NULL) {
		/* A StartResponse has the same shape. */
		Process__ConnectResponse *reply;

		if (remote_call_next(&follower->call, &process__connect_response__descriptor,
			&reply, error) != 0)
			return -1;
		if (reply == NULL)
			break;
		if (reply->event != NULL)
			take_event(follower, reply->event);
	}
	return 0;
}

static int
write_output(struct follower *follower, struct error *error)
{
	ssize_t len = write(follower->output, follower->unwritten.data, follower->unwritten.len);

	if (len < 0 && errno != EINTR && errno != EAGAIN)
		return error_sys(error, errno, "cannot write the output");
	span_advance(&follower->unwritten, len > 0 ? (size_t)len : 0);
	return 0;
}

/* Plans another attempt, if there is to be one. The first is made at once. */
static int
lose_connection(struct follower *follower, struct error *error)
{
	uint64_t now = clock_ms();

	if (follower->attachments == 0)
		return -1;
	if (follower->is_attached)
		follower->lost_ms = now;
	if (!remote_is_away(error) || now - follower->lost_ms > UPGRADE_INIT_MS)
		return error_set(
		    error, error->code, "lost process %u: %s", follower->pid, error->message);
	follower->retry_ms = follower->is_attached ? now : now + REMOTE_RETRY_PAUSE_MS;
	follower->is_attached = false;
	remote_call_close(&follower->call);
	return 0;
}

/* The connection's part of a turn. */
static int
listen_to_daemon(struct follower *follower, bool is_ready, struct error *error)
{
	uint64_t now = clock_ms();

	if (!follower->call.exchange.is_open)
		return now >= follower->retry_ms ? follower_connect(follower, error) : 0;
	if (is_ready) {
		follower->heard_ms = now;
		return remote_call_receive(&follower->call, error);
	}
	/* A start can wait long on its directory, and there is no process to come back to yet. */
	if (follower->pid != 0 && now - follower->heard_ms > REMOTE_CALL_SILENCE_MS)
		return error_set(error, ERROR_UNAVAILABLE, "the daemon has stopped answering");
	return 0;
}

int
follower_turn(struct follower *follower, struct pollfd *fds, size_t count, struct error *error)
{
	const struct exchange *exchange = &follower->call.exchange;
	bool is_writing = follower->unwritten.len > 0;
	int wait_ms =
	    exchange->is_open || clock_ms() < follower->retry_ms ? REMOTE_RETRY_PAUSE_MS : 0;

	fds[0] = is_writing ? (struct pollfd){follower->output, POLLOUT, 0}
			    : (struct pollfd){exchange->is_open ? exchange->fd : -1, POLLIN, 0};
	if (poll(fds, count, wait_ms) < 0)
		return errno == EINTR ? 0 : error_sys(error, errno, "cannot wait");
	if (is_writing) {
		if (fds[0].revents != 0 && write_output(follower, error) != 0)
			return -1;
		follower->heard_ms = clock_ms();
	} else if (listen_to_daemon(follower, fds[0].revents != 0, error) != 0) {
		return lose_connection(follower, error);
	}
	if (exchange->response.status != 0 && take_events(follower, error) != 0)
		return lose_connection(follower, error);
	return follower->unwritten.len == 0 &&
	    (follower->end != NULL ||
		(follower->stop_at != 0 && follower->position >= follower->stop_at));
}

void
follower_close(struct follower *follower)
{
	remote_call_close(&follower->call);
}
