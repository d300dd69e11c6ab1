/* The runner's service, in which each request says how it is to be answered. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service conformance_service;
