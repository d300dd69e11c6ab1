#include "host/host.h"

#include "base/budget.h"
#include "base/json_writer.h"
#include "host/ca/ca.h"
#include "host/cpus/cpus.h"
#include "host/freeze/freeze_state.h"
#include "host/memory/memory_limit.h"
#include "host/metrics/metrics.h"
#include "host/metrics/oom.h"
#include "host/metrics/usage.h"
#include "host/mmds/mmds.h"
#include "ports/port_switch.h"
#include "sandbox/defaults.h"

static void
follow_container_limit(void)
{
	struct usage usage = {.memory_total = UINT64_MAX};

	usage_narrow_memory(&usage);
	budget_limit_memory(usage.memory_total);
}

void
host_start(const char *mmds_address)
{
	follow_container_limit();
	freeze_state_start();
	mmds_start(mmds_address);
	if (mmds_address != NULL)
		cpus_start();
	oom_start(mmds_address != NULL);
	port_switch_start(mmds_address != NULL);
	memory_limit_start(mmds_address != NULL);
	ca_start();
	metrics_start();
}

void
host_serve_envs(struct http_request *request)
{
	struct buf body = {0};
	struct json_writer json = {.out = &body};
	size_t count;
	const struct variable *variables = defaults_variables(&count);

	json_begin_object(&json, NULL);
	for (size_t i = 0; i < count; i++)
		json_put_string(&json, variables[i].name, variables[i].value);
	json_end_object(&json);
	buf_add_char(&body, '\n');
	http_add_header(request, "Cache-Control", "no-store");
	http_reply_buf(request, 200, HTTP_JSON, &body);
}
