/*
 * While anyone is asking, each scan yields a set. If it is news, a worker finds the owners and
 * it is published: lists are answered from it, and watchers are told how it differs from the last
 * that they heard of. So nothing is queued for a slow watcher. It misses only the ports that both
 * opened and closed while it was not reading.
 */
#include "ports/service.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/worker.h"
#include "ports/listener_set.h"
#include "ports/scanner.h"

/* A call to List or Watch. */
struct asker {
	struct list link;
	struct rpc_call *call;
	uint64_t first_scan_ms; /* a list's, or 0 */

	/* A watcher is part of the way through the differences between these two. */
	struct listener_set *from, *to;
	size_t from_at, to_at;
	uint16_t only_port;
};

static void on_scan(struct listeners);
static void on_scan_failure(const struct error *);

static struct scanner_observer scans = {.on_scan = on_scan, .on_failure = on_scan_failure};
static struct list watchers = LIST_INIT(watchers);
/* A list needs a scan that ended after it came: these wait for one, those have had it. */
static struct list new_lists = LIST_INIT(new_lists), scanned_lists = LIST_INIT(scanned_lists);
static struct listener_set *published, *unfinished;
static struct work owner_search;
static bool has_newcomers;

static void
rest_if_unasked(void)
{
	if (!list_is_empty(&watchers))
		return;
	listener_set_release(published);
	published = NULL;
	if (list_is_empty(&new_lists))
		scanner_remove(&scans);
}

static struct asker *
asker_new(struct rpc_call *call, struct list *list)
{
	struct asker *asker = xcalloc(1, sizeof *asker);

	asker->call = call;
	list_append(list, &asker->link);
	has_newcomers = true;
	scanner_add(&scans);
	return asker;
}

static void
asker_free(struct asker *asker)
{
	list_remove(&asker->link);
	listener_set_release(asker->from);
	listener_set_release(asker->to);
	free(asker);
}

static void
on_cancel(void *context)
{
	struct asker *asker = context;

	rpc_failf(asker->call, ERROR_CANCELED, "the call was canceled");
	asker_free(asker);
	rest_if_unasked();
}

static void
answer_list(struct rpc_call *call)
{
	struct error error;

	for (size_t i = 0; i < published->count; i++) {
		struct port_message message;

		open_port_describe(&published->ports[i], &message);
		if (rpc_list_add(call, &message.port.base, &error) != 0) {
			rpc_fail(call, &error);
			return;
		}
	}
	rpc_reply_list(call);
}

static void
send_change(struct asker *watcher, const struct open_port *port, bool has_opened)
{
	Ports__WatchResponse response = PORTS__WATCH_RESPONSE__INIT;
	struct port_message message;

	if (watcher->only_port != 0 && watcher->only_port != port->listener.port)
		return;
	open_port_describe(port, &message);
	if (has_opened) {
		response.event_case = PORTS__WATCH_RESPONSE__EVENT_OPENED;
		response.opened = &message.port;
	} else {
		response.event_case = PORTS__WATCH_RESPONSE__EVENT_CLOSED;
		response.closed = &message.port;
	}
	rpc_send(watcher->call, &response.base);
}

static const struct open_port *
port_at(const struct listener_set *set, size_t index)
{
	return set != NULL && index < set->count ? &set->ports[index] : NULL;
}

/* Takes one step through the watcher's two sets. False at the end of both. */
static bool
step(struct asker *watcher)
{
	const struct open_port *earlier = port_at(watcher->from, watcher->from_at);
	const struct open_port *later = port_at(watcher->to, watcher->to_at);
	int order;

	if (earlier == NULL && later == NULL)
		return false;
	if (earlier == NULL || later == NULL)
		order = later == NULL ? -1 : 1;
	else
		order = open_port_compare(earlier, later);
	watcher->from_at += order <= 0;
	watcher->to_at += order >= 0;
	/* Another socket means a new server, unless several share the port. */
	if (order == 0 &&
	    (earlier->listener.inode == later->listener.inode || earlier->is_shared ||
		later->is_shared))
		return true;
	if (order <= 0)
		send_change(watcher, earlier, false);
	if (order >= 0)
		send_change(watcher, later, true);
	return true;
}

static void
catch_up(void *context)
{
	struct asker *watcher = context;

	while (!rpc_is_congested(watcher->call)) {
		if (step(watcher))
			continue;
		if (watcher->to == published)
			return;
		listener_set_release(watcher->from);
		watcher->from = watcher->to;
		watcher->to = published;
		published->references++;
		watcher->from_at = watcher->to_at = 0;
	}
}

static void
find_owners(UNUSED struct work *work)
{
	listener_set_find_owners(unfinished);
}

static void
publish(UNUSED struct work *work)
{
	listener_set_release(published);
	published = unfinished;
	unfinished = NULL;
	list_each_safe (link, &scanned_lists) {
		struct asker *asker = container_of(link, struct asker, link);

		answer_list(asker->call);
		asker_free(asker);
	}
	list_each (link, &watchers)
		catch_up(container_of(link, struct asker, link));
	rest_if_unasked();
	if (has_newcomers)
		scanner_hurry();
}

/* A list waits until the listeners that it found have been decided on, but not for later ones. */
static void
advance_lists(const struct listener_set *set)
{
	list_each_safe (link, &new_lists) {
		struct asker *asker = container_of(link, struct asker, link);

		if (asker->first_scan_ms == 0)
			asker->first_scan_ms = clock_ms();
		if (set->is_partial &&
		    scanner_began_ms() <= asker->first_scan_ms + PORTS_TWIN_WAIT_MS)
			continue;
		list_remove(link);
		list_append(&scanned_lists, link);
	}
}

static void
on_scan(struct listeners listeners)
{
	struct listener_set *set;

	if (unfinished != NULL)
		return;
	set = listener_set_take(listeners);
	if (published != NULL && !has_newcomers && !listener_set_differs(set, published)) {
		listener_set_release(set);
		return;
	}
	advance_lists(set);
	has_newcomers = !list_is_empty(&new_lists);
	unfinished = set;
	work_submit_in(WORK_LANE_PIPES, &owner_search, find_owners, publish);
}

/* Watchers wait for a scan that works. */
static void
on_scan_failure(const struct error *error)
{
	list_each_safe (link, &new_lists) {
		struct asker *asker = container_of(link, struct asker, link);

		rpc_failf(asker->call, ERROR_INTERNAL, "%s", error->message);
		asker_free(asker);
	}
	rest_if_unasked();
}

static void
serve_list(struct rpc_call *call, UNUSED const void *request)
{
	static const struct rpc_events events = {.on_cancel = on_cancel};

	rpc_watch(call, &events, asker_new(call, &new_lists));
}

static void
serve_watch(struct rpc_call *call, const void *message)
{
	static const struct rpc_events events = {.on_drain = catch_up, .on_cancel = on_cancel};
	static Ports__WatchResponse__StartEvent start = PORTS__WATCH_RESPONSE__START_EVENT__INIT;
	static Ports__WatchResponse__KeepAlive alive = PORTS__WATCH_RESPONSE__KEEP_ALIVE__INIT;
	static const Ports__WatchResponse started = {
	    PROTOBUF_C_MESSAGE_INIT(&ports__watch_response__descriptor),
	    .event_case = PORTS__WATCH_RESPONSE__EVENT_START, .start = &start};
	static const Ports__WatchResponse keepalive = {
	    PROTOBUF_C_MESSAGE_INIT(&ports__watch_response__descriptor),
	    .event_case = PORTS__WATCH_RESPONSE__EVENT_KEEPALIVE, .keepalive = &alive};
	const Ports__WatchRequest *request = message;
	struct asker *watcher;

	if (request->port > UINT16_MAX) {
		rpc_failf(call, ERROR_INVALID_ARGUMENT, "cannot watch port %u: ports end at %u",
		    request->port, UINT16_MAX);
		return;
	}
	watcher = asker_new(call, &watchers);
	watcher->only_port = (uint16_t)request->port;
	rpc_watch(call, &events, watcher);
	rpc_send(call, &started.base);
	rpc_keep_alive(call, &keepalive.base);
}

static const struct rpc_method methods[] = {
    {"List", RPC_UNARY, .serve = serve_list},
    {"Watch", RPC_SERVER_STREAM, .serve = serve_watch},
};

const struct rpc_service ports_service = {
    .descriptor = &ports__ports__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "port-forwarder",
};
