/* The calls that feed a process: SendInput, StreamInput and CloseStdin. */
#pragma once

#include "rpc/rpc.h"

void serve_send_input(struct rpc_call *, const void *message);
void serve_stream_input(struct rpc_call *, const void *message);
void serve_close_stdin(struct rpc_call *, const void *message);
