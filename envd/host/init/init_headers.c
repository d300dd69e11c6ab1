#include "host/init/init_headers.h"

#include "base/json_writer.h"
#include "base/version.h"
#include "host/cpus/cpus.h"
#include "host/memory/memory_limit.h"
#include "sandbox/defaults.h"
#include "sandbox/init_state.h"
#include "spawn/own_cgroup.h"

/* The host reads 512 bytes of X-Envd-Cpus. */
#define REFUSAL_BYTES 200

static void
add_memory(struct http_request *http, bool has_succeeded)
{
	struct buf value = {0};
	struct json_writer json = {.out = &value};

	json_begin_object(&json, NULL);
	own_cgroup_put_memory(&json);
	if (has_succeeded)
		memory_limit_put_header(&json);
	json_end_object(&json);
	http_add_header(http, "X-Envd-Memory", buf_text(&value));
	buf_free(&value);
}

void
init_headers_add_daemon(struct http_request *http, bool has_succeeded)
{
	http_add_header(http, "X-Envd-Version", ENVD_VERSION);
	add_memory(http, has_succeeded);
	if (init_state.upgrade_outcome != NULL)
		http_add_header(http, "X-Envd-Handover", init_state.upgrade_outcome);
}

static void
add_defaults(struct http_request *http)
{
	struct buf value = {0};
	struct json_writer json = {.out = &value};

	json_begin_object(&json, NULL);
	json_put_string(&json, "user", defaults_user() != NULL ? defaults_user() : "root");
	if (defaults_workdir() != NULL)
		json_put_string(&json, "workdir", defaults_workdir());
	json_put_bool(&json, "fallback", defaults_user() == NULL);
	json_end_object(&json);
	http_add_header(http, "X-Envd-Defaults", buf_text(&value));
	buf_free(&value);
}

static void
add_cpus(struct http_request *http, const char *refusal)
{
	struct cpus_status cpus = cpus_status();
	struct buf value = {0};
	struct json_writer json = {.out = &value};

	json_begin_object(&json, NULL);
	json_put_uint(&json, "online", cpus.online);
	json_put_uint(&json, "possible", cpus.possible);
	json_put_uint(&json, "target", cpus.target);
	if (refusal != NULL)
		json_put_span(
		    &json, "rejected", (struct span){refusal, strnlen(refusal, REFUSAL_BYTES)});
	json_end_object(&json);
	http_add_header(http, "X-Envd-Cpus", buf_text(&value));
	buf_free(&value);
}

void
init_headers_add_settings(struct http_request *http, const char *cpu_refusal)
{
	add_defaults(http);
	add_cpus(http, cpu_refusal);
}
