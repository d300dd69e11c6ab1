/* The Process service: commands and terminals. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service process_service;
