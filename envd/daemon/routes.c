#include "daemon/routes.h"

#include "daemon/grpc_services.h"
#include "filesystem/service.h"
#include "host/freeze/freeze_routes.h"
#include "host/freeze/fsfreeze.h"
#include "host/host.h"
#include "host/init/init.h"
#include "host/memory/collapse.h"
#include "host/metrics/metrics.h"
#include "host/upgrade/upgrade.h"
#include "ports/service.h"
#include "process/service.h"
#include "transfer/transfer.h"

#define SERVICE(name) .is_on_root_socket = true, .serve_protocol = rpc_serve, .service = &(name)

const struct http_route routes[] = {
    {"GET", "/health", HTTP_NEEDS_NOTHING, .is_vital = true, .is_on_root_socket = true,
	.serve = http_reply_done},
    {"POST", "/init", HTTP_NEEDS_NOTHING, .is_vital = true, .serve = init_serve},
    {"GET", "/envs", HTTP_NEEDS_TOKEN, .serve = host_serve_envs},
    {"GET", "/metrics", HTTP_NEEDS_TOKEN, .is_vital = true, .serve = metrics_serve},

    {"POST", "/freeze", HTTP_NEEDS_TOKEN, .is_vital = true, .serve = freeze_routes_freeze},
    {"POST", "/unfreeze", HTTP_NEEDS_TOKEN, .is_vital = true, .serve = freeze_routes_unfreeze},
    {"POST", "/fsfreeze", HTTP_NEEDS_TOKEN, .is_vital = true, .serve = fsfreeze_serve_freeze},
    {"POST", "/fsthaw", HTTP_NEEDS_TOKEN, .is_vital = true, .serve = fsfreeze_serve_thaw},
    {"POST", "/collapse", HTTP_NEEDS_TOKEN, .serve = collapse_serve},
    {"POST", "/upgrade", HTTP_NEEDS_TOKEN, .serve = upgrade_serve},

    {"GET", "/files", HTTP_NEEDS_TOKEN_OR_READ_SIGNATURE, .is_on_root_socket = true,
	.serve = transfer_serve_download},
    {"HEAD", "/files", HTTP_NEEDS_TOKEN_OR_READ_SIGNATURE, .is_on_root_socket = true,
	.serve = transfer_serve_download},
    {"POST", "/files", HTTP_NEEDS_TOKEN_OR_WRITE_SIGNATURE, .is_on_root_socket = true,
	.serve = transfer_serve_upload},
    {"POST", "/files/compose", HTTP_NEEDS_TOKEN, .is_on_root_socket = true,
	.serve = transfer_serve_compose},

    {"POST", "/process.Process/", HTTP_NEEDS_TOKEN, SERVICE(process_service)},
    {"POST", "/filesystem.Filesystem/", HTTP_NEEDS_TOKEN, SERVICE(filesystem_service)},
    {"POST", "/ports.Ports/", HTTP_NEEDS_TOKEN, SERVICE(ports_service)},

    {"POST", "/grpc.health.v1.Health/", HTTP_NEEDS_TOKEN, SERVICE(grpc_health_service)},
    {"POST", "/grpc.reflection.v1.ServerReflection/", HTTP_NEEDS_TOKEN,
	SERVICE(grpc_reflection_service)},
    {"POST", "/grpc.reflection.v1alpha.ServerReflection/", HTTP_NEEDS_TOKEN,
	SERVICE(grpc_reflection_service)},
};

const size_t route_count = countof(routes);
