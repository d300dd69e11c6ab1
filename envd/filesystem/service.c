#include "filesystem/service.h"

#include "filesystem/filesystem.pb-c.h"

const struct rpc_service filesystem_service = {
    .descriptor = &filesystem__filesystem__descriptor,
    .logger = "filesystem",
};
