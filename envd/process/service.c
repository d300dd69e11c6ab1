#include "process/service.h"

#include "process/process.pb-c.h"
#include "sandbox/spawner.h"

const struct rpc_service process_service = {
    .descriptor = &process__process__descriptor,
    .logger = "process",
};

void
process_service_start(bool timeout_kills_group)
{
	(void)timeout_kills_group;
	spawner_start();
}
