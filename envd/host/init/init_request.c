#include "host/init/init_request.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/timestamp.h"

static bool
has_room(struct json_reader *json, size_t count, size_t limit, const char *what)
{
	if (count < limit)
		return true;
	json->failed = true;
	error_set(json->error, ERROR_RESOURCE_EXHAUSTED, "%s is over the limit of %zu entries",
	    what, limit);
	return false;
}

static const char *
read_string_or_empty(struct json_reader *json)
{
	return json_skip_null(json) ? "" : json_read_string(json);
}

static void
read_timestamp(struct init_request *request, struct json_reader *json)
{
	request->has_timestamp =
	    timestamp_parse(span_of(json_read_string(json)), &request->timestamp);
	if (!request->has_timestamp)
		json_fail(json, "expected an RFC 3339 time");
}

static void
read_variables(struct init_request *request, struct json_reader *json)
{
	request->has_variables = json_enter_object(json);
	for (const char *name; (name = json_next_member(json)) != NULL;) {
		if (!has_room(json, request->variable_count, INIT_MAX_VARIABLES, "envVars"))
			break;
		request->variables = xgrowarray(
		    request->variables, request->variable_count, sizeof *request->variables);
		request->variables[request->variable_count++] =
		    (struct variable){.name = name, .value = read_string_or_empty(json)};
	}
}

static void
read_token(struct init_request *request, struct json_reader *json)
{
	request->token = json_read_string(json);
	if (request->token == NULL)
		return;

	/* Every escape is longer than what it stands for. */
	size_t len = strlen(request->token);
	if (len == 0 || request->token + len + 1 != json->at)
		json_fail(json, "the token is empty or has a backslash");
}

static struct volume
read_volume(struct json_reader *json)
{
	struct volume volume = {.target = "", .path = ""};

	json_enter_object(json);
	for (const char *key; (key = json_next_member(json)) != NULL;) {
		if (strcasecmp(key, "nfs_target") == 0)
			volume.target = read_string_or_empty(json);
		else if (strcasecmp(key, "path") == 0)
			volume.path = read_string_or_empty(json);
		else
			json_skip(json);
	}
	return volume;
}

static void
read_volumes(struct init_request *request, struct json_reader *json)
{
	request->volume_count = 0;
	json_enter_array(json);
	while (json_next_element(json)) {
		if (!has_room(json, request->volume_count, INIT_MAX_VOLUMES, "volumeMounts"))
			break;
		request->volumes =
		    xgrowarray(request->volumes, request->volume_count, sizeof *request->volumes);
		request->volumes[request->volume_count++] = read_volume(json);
	}
}

static void
read_field(struct init_request *request, const char *key, struct json_reader *json)
{
	if (strcasecmp(key, "timestamp") == 0)
		read_timestamp(request, json);
	else if (strcasecmp(key, "envVars") == 0)
		read_variables(request, json);
	else if (strcasecmp(key, "accessToken") == 0)
		read_token(request, json);
	else if (strcasecmp(key, "exposeLocalhostPorts") == 0)
		request->has_port_switch = json_read_bool(json, &request->exposes_ports);
	else if (strcasecmp(key, "hyperloopIP") == 0)
		request->hyperloop_ip = json_read_string(json);
	else if (strcasecmp(key, "defaultUser") == 0)
		request->user = json_read_string(json);
	else if (strcasecmp(key, "defaultWorkdir") == 0)
		request->workdir = json_read_string(json);
	else if (strcasecmp(key, "caBundle") == 0)
		request->ca_bundle = json_read_string(json);
	else if (strcasecmp(key, "volumeMounts") == 0)
		read_volumes(request, json);
	else if (strcasecmp(key, "lifecycleID") == 0)
		request->lifecycle_id = json_read_string(json);
	else if (strcasecmp(key, "cpuCount") == 0)
		request->has_cpu_count =
		    json_read_int(json, INT64_MIN, INT64_MAX, &request->cpu_count);
	else if (strcasecmp(key, "thaw") == 0)
		request->skips_thaw = span_is(span_of(json_read_string(json)), "skip");
	else
		json_skip(json);
}

int
init_request_parse(struct init_request *request, char *text, size_t len, struct error *error)
{
	struct json_reader json;

	*request = (struct init_request){0};
	if (len == 0 || span_trim((struct span){text, len}).len == 0)
		return 0;
	json_reader_init(&json, text, len, error);
	if (!json_skip_null(&json) && json_enter_object(&json)) {
		for (const char *key; (key = json_next_member(&json)) != NULL;) {
			if (!json_skip_null(&json))
				read_field(request, key, &json);
		}
	}
	return json_finish(&json);
}

void
init_request_free(struct init_request *request)
{
	free(request->variables);
	free(request->volumes);
	*request = (struct init_request){0};
}
