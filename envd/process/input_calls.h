/* The calls that feed a process: SendInput, StreamInput and CloseStdin. */
#pragma once

#include "rpc/rpc.h"

void input_calls_send(struct rpc_call *, const void *message);
void input_calls_stream(struct rpc_call *, const void *message);
void input_calls_close(struct rpc_call *, const void *message);
