/* WatchDir: a watch that lasts as long as its call, and sends each event as it comes. */
#pragma once

#include "rpc/rpc.h"

void watch_stream_serve(struct rpc_call *, const void *message);
