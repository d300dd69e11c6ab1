/* The Process service: commands and terminals. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service process_service;

/* Before the system-call filter is loaded. */
void process_service_start(bool timeout_kills_group);
