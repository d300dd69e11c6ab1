/* The response to Start or Connect: a start event, the output, and the ending. */
#pragma once

#include "process/process.h"
#include "rpc/rpc.h"

struct output_stream_options {
	bool is_start;
	bool has_positions, has_details;
	uint64_t from; /* not past the end of the output; it may be before what is kept */
};

/* Takes over the call, which must not have been canceled. */
void output_stream_open(struct rpc_call *, struct process *, struct output_stream_options);
