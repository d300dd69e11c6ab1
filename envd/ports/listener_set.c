#include "ports/listener_set.h"

#include <dirent.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/table.h"
#include "base/utf8.h"
#include "ports/ports.h"
#include "spawn/proc.h"

void
open_port_describe(const struct open_port *port, struct port_message *message)
{
	*message = (struct port_message){.port = PORTS__PORT__INIT, .owner = PORTS__OWNER__INIT};
	listener_format_address(&port->listener, message->address);
	message->port.port = port->listener.port;
	message->port.address = message->address;
	message->port.forwarded = port->is_forwarded;
	if (port->pid == 0)
		return;
	struct buf name = {0};
	utf8_add_repaired(&name, span_of(port->name));
	snprintf(message->name, sizeof message->name, "%s", buf_text(&name));
	buf_free(&name);
	message->owner.pid = (uint32_t)port->pid;
	message->owner.name = message->name;
	message->port.process = &message->owner;
}

int
open_port_compare(const struct open_port *port, const struct open_port *other)
{
	if (port->listener.port != other->listener.port)
		return port->listener.port - other->listener.port;
	return memcmp(&port->listener.address, &other->listener.address, sizeof(struct in6_addr));
}

static int
compare_sockets(const void *one, const void *another)
{
	const struct open_port *port = one, *other = another;
	uint32_t inode = port->listener.inode, other_inode = other->listener.inode;
	int order = open_port_compare(port, other);

	return order != 0 ? order : (inode > other_inode) - (inode < other_inode);
}

static void
merge_shared(struct listener_set *set)
{
	size_t kept = 0;

	for (size_t i = 0; i < set->count; i++) {
		if (kept > 0 && open_port_compare(&set->ports[kept - 1], &set->ports[i]) == 0)
			set->ports[kept - 1].is_shared = true;
		else
			set->ports[kept++] = set->ports[i];
	}
	set->count = kept;
}

struct listener_set *
listener_set_take(struct listeners listeners)
{
	struct listener_set *set = xmalloc(sizeof *set + listeners.count * sizeof set->ports[0]);

	*set = (struct listener_set){.references = 1};
	for (size_t i = 0; i < listeners.count; i++) {
		enum port_status status = ports_status(&listeners.items[i]);

		set->is_partial |= status == PORT_UNDECIDED;
		if (status == PORT_FORWARDED || status == PORT_NOT_FORWARDED)
			set->ports[set->count++] = (struct open_port){
			    .listener = listeners.items[i],
			    .is_forwarded = status == PORT_FORWARDED,
			};
	}
	qsort(set->ports, set->count, sizeof set->ports[0], compare_sockets);
	merge_shared(set);
	return set;
}

bool
listener_set_differs(const struct listener_set *set, const struct listener_set *other)
{
	if (set->count != other->count)
		return true;
	for (size_t i = 0; i < set->count; i++) {
		const struct open_port *one = &set->ports[i], *another = &other->ports[i];

		if (compare_sockets(one, another) != 0 || one->is_shared != another->is_shared ||
		    one->is_forwarded != another->is_forwarded)
			return true;
	}
	return false;
}

/* Reads the link and never follows it, since what it leads to may be on a dead mount. */
static bool
read_socket_inode(DIR *descriptors, const char *name, uint32_t *inode)
{
	char text[32];
	ssize_t len = readlinkat(dirfd(descriptors), name, text, sizeof text);
	struct span target = {text, len > 0 ? (size_t)len : 0};
	uint64_t number;

	if (!span_skip_prefix(&target, "socket:[") || !span_to_u64(span_cut(&target, ']'), &number))
		return false;
	*inode = (uint32_t)number;
	return true;
}

static void
match_sockets(pid_t pid, struct table *unowned)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	DIR *descriptors = opendir(path);
	if (descriptors == NULL)
		return;
	for (struct dirent *entry; unowned->count > 0 && (entry = readdir(descriptors)) != NULL;) {
		struct open_port *port;
		uint32_t inode;

		if (read_socket_inode(descriptors, entry->d_name, &inode) &&
		    (port = table_remove(unowned, &inode, sizeof inode)) != NULL) {
			port->pid = pid;
			memcpy(port->name, proc_read_status(pid).name, sizeof port->name);
		}
	}
	closedir(descriptors);
}

void
listener_set_find_owners(struct listener_set *set)
{
	DIR *processes = opendir("/proc");
	struct table unowned = {0};
	uint64_t own_pid = (uint64_t)getpid(), pid;

	if (processes == NULL)
		return;
	for (struct open_port *port = set->ports; port < set->ports + set->count; port++)
		table_put(&unowned, &port->listener.inode, sizeof port->listener.inode, port);
	for (struct dirent *entry; unowned.count > 0 && (entry = readdir(processes)) != NULL;)
		if (span_to_u64(span_of(entry->d_name), &pid) && pid != own_pid)
			match_sockets((pid_t)pid, &unowned);
	closedir(processes);
	table_free(&unowned, NULL);
}

void
listener_set_release(struct listener_set *set)
{
	if (set != NULL && --set->references == 0)
		free(set);
}
