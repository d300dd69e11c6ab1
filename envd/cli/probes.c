/* envd ports and health. */
#include <poll.h>

#include "base/limits.h"
#include "base/loop.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/remote_call.h"
#include "ports/ports.pb-c.h"

#define PORTS_COLUMNS 5
#define HEALTH_WAIT_MS 5000

static int
print_ports(
    const struct invocation *invocation, const Ports__ListResponse *list, struct error *error)
{
	static const char heading[] = "PORT\0ADDRESS\0FORWARDED\0PID\0PROCESS";
	struct buf table = {0};

	if (invocation->wants_json)
		return print_json(&list->base, error);
	buf_add(&table, heading, sizeof heading);
	for (size_t i = 0; i < list->n_ports; i++) {
		const Ports__Port *port = list->ports[i];

		print_add_cell(&table, "%u", port->port);
		print_add_cell(&table, "%s", port->address);
		print_add_cell(&table, "%s", port->forwarded ? "yes" : "no");
		if (port->process != NULL)
			print_add_cell(&table, "%u", port->process->pid);
		else
			print_add_cell(&table, "-");
		print_add_cell(&table, "%s", port->process != NULL ? port->process->name : "-");
	}
	return print_table(&table, PORTS_COLUMNS, error);
}

static int
await_answer(const struct exchange *exchange, int wait_ms, struct error *error)
{
	if (exchange_is_readable(exchange, wait_ms))
		return 0;
	return error_set(
	    error, ERROR_UNAVAILABLE, "the daemon has not answered for %d s", wait_ms / 1000);
}

/* Returns the listener, or NULL. Each message sets *heard_ms. */
static Ports__Port *
watch_port(struct remote_call *call, const struct remote *remote, uint32_t port, uint64_t *heard_ms,
    struct error *error)
{
	Ports__WatchRequest request = PORTS__WATCH_REQUEST__INIT;
	Ports__WatchResponse *event;

	request.port = port;
	if (remote_call_open(call, remote, "/ports.Ports/Watch", &request.base, error) != 0)
		return NULL;
	while (remote_call_next(call, &ports__watch_response__descriptor, &event, error) == 0) {
		if (event != NULL && event->event_case == PORTS__WATCH_RESPONSE__EVENT_OPENED)
			return event->opened;
		if (event != NULL)
			*heard_ms = clock_ms();
		else if (await_answer(&call->exchange, REMOTE_CALL_SILENCE_MS, error) != 0 ||
		    remote_call_receive(call, error) != 0)
			break;
	}
	return NULL;
}

static int
wait_for_port(struct remote_call *call, const struct invocation *invocation, struct error *error)
{
	Ports__ListResponse list = PORTS__LIST_RESPONSE__INIT;
	Ports__Port *opened;
	uint64_t port, heard_ms = 0;

	if (!span_to_u64(span_of(invocation->awaited_port), &port) || port == 0 ||
	    port > UINT16_MAX)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "--wait needs a port from 1 to 65535, not '%s'", invocation->awaited_port);
	while ((opened = watch_port(call, &invocation->remote, (uint32_t)port, &heard_ms, error)) ==
	    NULL) {
		if (heard_ms == 0 || !remote_is_away(error) ||
		    clock_ms() - heard_ms > UPGRADE_INIT_MS)
			return -1;
		poll(NULL, 0, REMOTE_RETRY_PAUSE_MS);
	}
	list.ports = &opened;
	list.n_ports = 1;
	return print_ports(invocation, &list, error);
}

int
probes_ports(const struct invocation *invocation, struct error *error)
{
	const Ports__ListRequest request = PORTS__LIST_REQUEST__INIT;
	const Ports__ListResponse *list;
	struct remote_call call = {0};
	int result = -1;

	if (invocation->awaited_port != NULL)
		result = wait_for_port(&call, invocation, error);
	else if ((list = remote_call_unary(&call, &invocation->remote, "/ports.Ports/List",
		      &request.base, &ports__list_response__descriptor, error)) != NULL)
		result = print_ports(invocation, list, error);
	remote_call_close(&call);
	return result;
}

int
probes_health(const struct invocation *invocation, struct error *error)
{
	struct exchange exchange = {0};
	struct buf request = {0};
	int result = -1;

	remote_add_head(&invocation->remote, &request, "GET", "/health");
	buf_add_text(&request, "\r\n");
	if (exchange_begin(&exchange, &invocation->remote.address, buf_span(&request), error) ==
		0 &&
	    await_answer(&exchange, HEALTH_WAIT_MS, error) == 0)
		result = remote_receive_head(&exchange, error);
	exchange_close(&exchange);
	buf_free(&request);
	return result;
}
