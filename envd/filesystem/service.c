#include "filesystem/service.h"

#include "filesystem/entries/path_calls.h"
#include "filesystem/watch/polling.h"
#include "filesystem/watch/watch_stream.h"

static const struct rpc_method methods[] = {
    {"Stat", RPC_UNARY, path_calls_stat},
    {"MakeDir", RPC_UNARY, path_calls_make_dir},
    {"Move", RPC_UNARY, path_calls_move},
    {"ListDir", RPC_UNARY, path_calls_list_dir},
    {"Remove", RPC_UNARY, path_calls_remove},
    {"WatchDir", RPC_SERVER_STREAM, watch_stream_serve},
    {"CreateWatcher", RPC_UNARY, polling_serve_create},
    {"GetWatcherEvents", RPC_UNARY, polling_serve_poll},
    {"RemoveWatcher", RPC_UNARY, polling_serve_remove},
};

const struct rpc_service filesystem_service = {
    .descriptor = &filesystem__filesystem__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "filesystem",
};
