/* The body of POST /init. */
#pragma once

#include <time.h>

#include "base/error.h"
#include "host/volumes/volumes.h"
#include "sandbox/defaults.h"

/* A string is NULL if its field is absent or null. */
struct init_request {
	bool has_timestamp, has_variables, has_cpu_count, skips_thaw;
	bool has_port_switch, exposes_ports;
	struct timespec timestamp;
	struct variable *variables;
	size_t variable_count;
	const char *token, *hyperloop_ip, *user, *workdir, *ca_bundle, *lifecycle_id;
	struct volume *volumes;
	size_t volume_count;
	int64_t cpu_count;
};

/* The strings point into the text, which is changed. Free the request even after a failure. */
int init_request_parse(struct init_request *, char *text, size_t len, struct error *);
void init_request_free(struct init_request *);
