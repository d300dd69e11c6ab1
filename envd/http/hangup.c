#include "http/hangup.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/descriptors.h"

static void
on_disconnect(struct poller *poller, int events)
{
	struct hangup *hangup = container_of(poller, struct hangup, poller);

	(void)events;
	hangup_stop(hangup);
	hangup->fire(hangup);
}

void
hangup_await(struct hangup *hangup, int socket, void (*fire)(struct hangup *))
{
	if (hangup->poller.handle != NULL || (hangup->twin = fcntl(socket, F_DUPFD_CLOEXEC, 0)) < 0)
		return;
	if (descriptor_is_in_reserve(hangup->twin) ||
	    poller_open(&hangup->poller, hangup->twin, on_disconnect) != 0) {
		close(hangup->twin);
		return;
	}
	hangup->fire = fire;
	poller_set(&hangup->poller, UV_DISCONNECT);
}

void
hangup_stop(struct hangup *hangup)
{
	if (hangup->poller.handle == NULL)
		return;
	poller_close(&hangup->poller);
	close(hangup->twin);
}
