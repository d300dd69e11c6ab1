/* The Start call, up to the point where the process runs and its stream begins. */
#pragma once

#include "rpc/rpc.h"

void start_serve(struct rpc_call *, const void *message);
