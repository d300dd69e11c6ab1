/* Starting a process, for a client's call or for the daemon itself. */
#pragma once

#include "process/process.h"
#include "process/process.pb-c.h"
#include "rpc/rpc.h"

/* Gets the running process, or NULL and the reason. Set the process's on_end to hear of its end. */
typedef void start_fn(
    void *context, const Process__StartRequest *, struct process *, const struct error *);

/*
 * Does what a Start call does, without the stream. A timeout of 0 is none. The request and the
 * caller must last until done is called, which is once, and for a refusal may be before this
 * returns.
 */
void start_process(const Process__StartRequest *, const struct caller *, uint64_t timeout_ms,
    start_fn *done, void *context);

void start_serve(struct rpc_call *, const void *request);
