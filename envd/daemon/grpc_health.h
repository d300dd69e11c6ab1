/* gRPC's health service. Whatever is in the route table is serving. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service grpc_health_service;
