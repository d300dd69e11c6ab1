/* envd ports and health. */
#include <poll.h>

#include "base/limits.h"
#include "base/loop.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/remote_call.h"
#include "ports/listener_set.h"
#include "ports/ports.h"
#include "ports/scan.h"

#define PORTS_COLUMNS 5
#define HEALTH_WAIT_MS 5000

static int
print_ports(const struct invocation *invocation, Ports__Port **ports, size_t count,
    const char *unforwarded, struct error *error)
{
	static const char heading[] = "PORT\0ADDRESS\0FORWARDED\0PID\0PROCESS";
	Ports__ListResponse list = PORTS__LIST_RESPONSE__INIT;
	struct buf table = {0};

	list.ports = ports;
	list.n_ports = count;
	if (invocation->wants_json)
		return print_json(&list.base, error);
	buf_add(&table, heading, sizeof heading);
	for (size_t i = 0; i < count; i++) {
		const Ports__Port *port = ports[i];

		print_add_cell(&table, "%u", port->port);
		print_add_cell(&table, "%s", port->address);
		print_add_cell(&table, "%s", port->forwarded ? "yes" : unforwarded);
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
watch_port(struct remote_call *call, uint32_t port, uint64_t *heard_ms, struct error *error)
{
	Ports__WatchRequest request = PORTS__WATCH_REQUEST__INIT;
	Ports__WatchResponse *event;

	request.port = port;
	if (remote_call_open(call, "/ports.Ports/Watch", &request.base, error) != 0)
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
wait_for_port(struct remote_call *call, const struct invocation *invocation, uint32_t port,
    struct error *error)
{
	Ports__Port *opened;
	uint64_t heard_ms = 0;

	while ((opened = watch_port(call, port, &heard_ms, error)) == NULL) {
		if (heard_ms == 0 || !remote_is_away(error) ||
		    clock_ms() - heard_ms > UPGRADE_INIT_MS)
			return -1;
		poll(NULL, 0, REMOTE_RETRY_PAUSE_MS);
	}
	return print_ports(invocation, &opened, 1, "no", error);
}

/* The listeners on a port, or on any if that is 0. NULL, with errno, on failure. */
static struct listener_set *
scan_port(uint64_t port)
{
	struct buf found = {0};
	struct listener_set *set = NULL;
	size_t count = 0;

	if (scan_netlink(&found) == 0 || scan_proc(&found) == 0) {
		struct listener *items = (void *)found.data;

		for (size_t i = 0; i < found.len / sizeof *items; i++)
			if (port == 0 || items[i].port == port)
				items[count++] = items[i];
		set = listener_set_take((struct listeners){items, count});
	}
	buf_free(&found);
	return set;
}

/* The kernel tells any user what the daemon would, except whether a port is forwarded. */
static int
ask_kernel(const struct invocation *invocation, uint64_t port, struct error *error)
{
	struct listener_set *set;
	struct arena arena = {0};

	ports_add_own(address_tcp_port(&invocation->remote.address));
	while ((set = scan_port(port)) != NULL && set->count == 0 && port != 0) {
		listener_set_release(set);
		poll(NULL, 0, REMOTE_RETRY_PAUSE_MS);
	}
	if (set == NULL)
		return error_sys(error, errno, "cannot list the listening sockets");
	listener_set_find_owners(set);

	Ports__Port **ports = arena_alloc(&arena, set->count * sizeof(void *));
	for (size_t i = 0; i < set->count; i++) {
		struct port_message *message = arena_alloc(&arena, sizeof *message);

		open_port_describe(&set->ports[i], message);
		ports[i] = &message->port;
	}
	int result = print_ports(invocation, ports, set->count, "-", error);
	arena_free(&arena);
	listener_set_release(set);
	return result;
}

int
probes_ports(const struct invocation *invocation, struct error *error)
{
	const Ports__ListRequest request = PORTS__LIST_REQUEST__INIT;
	const Ports__ListResponse *list;
	const char *awaited = invocation->awaited_port;
	struct remote_call call = {.remote = &invocation->remote};
	uint64_t port = 0;
	int result = -1;

	if (awaited != NULL &&
	    (!span_to_u64(span_of(awaited), &port) || port == 0 || port > UINT16_MAX))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "--wait needs a port from 1 to 65535, not '%s'", awaited);
	if (port != 0)
		result = wait_for_port(&call, invocation, (uint32_t)port, error);
	else if ((list = remote_call_unary(&call, "/ports.Ports/List", &request.base,
		      &ports__list_response__descriptor, error)) != NULL)
		result = print_ports(invocation, list->ports, list->n_ports, "no", error);
	remote_call_close(&call);
	if (result != 0 && error->code == ERROR_UNAUTHENTICATED && invocation->remote.is_own)
		return ask_kernel(invocation, port, error);
	return result;
}

int
probes_health(const struct invocation *invocation, struct error *error)
{
	struct exchange exchange = {0};
	int result = -1;

	if (remote_begin(
		&invocation->remote, &exchange, "GET", "/health", "", span_of(""), error) == 0 &&
	    await_answer(&exchange, HEALTH_WAIT_MS, error) == 0)
		result = remote_receive_head(&exchange, error);
	exchange_close(&exchange);
	return result;
}
