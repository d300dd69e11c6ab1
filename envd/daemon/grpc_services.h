/* gRPC's standard services, which describe whatever is in the route table. */
#pragma once

#include "rpc/rpc.h"

/* Reflection lets a client do without .proto files. */
extern const struct rpc_service grpc_health_service, grpc_reflection_service;
