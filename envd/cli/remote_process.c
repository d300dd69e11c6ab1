#include "cli/remote_process.h"

#include "cli/remote_call.h"

Process__ProcessSelector
remote_process_selector(uint32_t pid)
{
	Process__ProcessSelector selector = PROCESS__PROCESS_SELECTOR__INIT;

	selector.selector_case = PROCESS__PROCESS_SELECTOR__SELECTOR_PID;
	selector.pid = pid;
	return selector;
}

static int
call_once(const struct remote *remote, const char *method, const ProtobufCMessage *request,
    struct error *error)
{
	struct remote_call call = {0};
	int result = remote_call_send(&call, remote, method, request, error);

	if (result == 0)
		result = remote_call_await(&call, error);
	remote_call_close(&call);
	return result;
}

int
remote_process_signal(const struct remote *remote, uint32_t pid, int number, struct error *error)
{
	Process__ProcessSelector process = remote_process_selector(pid);
	Process__SendSignalRequest request = PROCESS__SEND_SIGNAL_REQUEST__INIT;

	request.process = &process;
	request.signal = (Process__Signal)number;
	return call_once(remote, "/process.Process/SendSignal", &request.base, error);
}

int
remote_process_resize(
    const struct remote *remote, uint32_t pid, Process__PTY *pty, struct error *error)
{
	Process__ProcessSelector process = remote_process_selector(pid);
	Process__UpdateRequest request = PROCESS__UPDATE_REQUEST__INIT;

	request.process = &process;
	request.has_pty_case = PROCESS__UPDATE_REQUEST__HAS_PTY_PTY;
	request.pty = pty;
	return call_once(remote, "/process.Process/Update", &request.base, error);
}
