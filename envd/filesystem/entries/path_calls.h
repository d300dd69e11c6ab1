/* The calls that do one thing to a path and answer. Each is for a row of the service's table. */
#pragma once

#include "rpc/rpc.h"

void path_calls_stat(struct rpc_call *, const void *message);
void path_calls_make_dir(struct rpc_call *, const void *message);
void path_calls_move(struct rpc_call *, const void *message);
void path_calls_list_dir(struct rpc_call *, const void *message);
void path_calls_remove(struct rpc_call *, const void *message);
