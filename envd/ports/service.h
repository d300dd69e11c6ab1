/* The Ports service: what listens in the sandbox, and when that changes. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service ports_service;
