/* Sees a client leave while its socket is not being read. Ready when zeroed. */
#pragma once

#include "base/loop.h"

struct hangup {
	struct poller poller;
	int twin; /* libuv allows one handle for each descriptor */
	void (*fire)(struct hangup *);
};

/* Fires once. Does nothing if it is already waiting, or if descriptors are short. */
void hangup_await(struct hangup *, int socket, void (*fire)(struct hangup *));
void hangup_stop(struct hangup *);
