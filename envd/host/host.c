#include "host/host.h"

#include "base/json_writer.h"
#include "host/init.h"
#include "sandbox/defaults.h"

void
host_start(const struct options *options)
{
	defaults_set_system_variable("E2B_SANDBOX", options->isnotfc ? "false" : "true");
}

void
host_serve_health(struct http_request *request)
{
	http_add_header(request, "Cache-Control", "no-store");
	http_reply_empty(request, 204);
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

void
host_serve_init(struct http_request *request)
{
	init_serve(request);
}

void
host_serve_metrics(struct http_request *request)
{
	http_reply_error(request, 501, "/metrics is not implemented");
}
