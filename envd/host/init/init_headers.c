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

/* Ends the object that is being written, and leaves the writer ready for the next. */
static void
add_object(struct http_request *http, const char *name, struct json_writer *json)
{
	json_end_object(json);
	http_add_header(http, name, buf_text(json->out));
	buf_free(json->out);
	json->after_value = false;
}

void
init_headers_add(struct http_request *http, bool has_succeeded, const char *cpu_refusal)
{
	struct json_writer json = {.out = &(struct buf){0}};

	http_add_header(http, "X-Envd-Version", ENVD_VERSION);
	if (init_state.upgrade_outcome != NULL)
		http_add_header(http, "X-Envd-Handover", init_state.upgrade_outcome);

	json_begin_object(&json, NULL);
	own_cgroup_put_memory(&json);
	if (has_succeeded)
		memory_limit_put_header(&json);
	add_object(http, "X-Envd-Memory", &json);
	if (!has_succeeded)
		return;

	json_begin_object(&json, NULL);
	json_put_string(&json, "user", defaults_user() != NULL ? defaults_user() : "root");
	if (defaults_workdir() != NULL)
		json_put_string(&json, "workdir", defaults_workdir());
	json_put_bool(&json, "fallback", defaults_user() == NULL);
	add_object(http, "X-Envd-Defaults", &json);

	struct cpus_status cpus = cpus_status();
	json_begin_object(&json, NULL);
	json_put_uint(&json, "online", cpus.online);
	json_put_uint(&json, "possible", cpus.possible);
	json_put_uint(&json, "target", cpus.target);
	if (cpu_refusal != NULL)
		json_put_span(&json, "rejected",
		    (struct span){cpu_refusal, strnlen(cpu_refusal, REFUSAL_BYTES)});
	add_object(http, "X-Envd-Cpus", &json);
}
