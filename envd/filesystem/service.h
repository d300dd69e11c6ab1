/* The Filesystem service: entries, directories and watches. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_service filesystem_service;
