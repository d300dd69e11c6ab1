/* Old Python SDKs get replies without the fields that they would throw on. */
#pragma once

#include "rpc/rpc.h"

/* Tells such a client so, in a header, and returns whether it is one. Once for each call. */
static inline bool
legacy_acknowledge(struct rpc_call *call)
{
	if (!rpc_is_legacy_client(call))
		return false;
	rpc_add_header(call, "X-E2B-Legacy-SDK", "true");
	return true;
}
