/* gRPC's server reflection, so that a client needs no .proto files. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service reflection_service;
