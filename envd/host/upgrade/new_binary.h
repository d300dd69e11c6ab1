/* The binary that an upgrade will execute: received, stored and tried while all else runs on. */
#pragma once

#include "http/http.h"

#define NEW_BINARY_PATH "/usr/bin/envd.next"

struct new_binary {
	char *path;
	char version[64];
	/* What it can read of a handover, going by its version. */
	uint32_t schema_max;
	bool takes_output_files;
};

/*
 * Stores the request's body, or with no body takes the running executable, and has it print its
 * version, beside the flags that it will really get, so that one which it lacks is found out in
 * time. Then done gets the binary, which lasts until the next call, or NULL and the reason. The
 * request stays the caller's to answer. One call at a time.
 */
void new_binary_prepare(struct http_request *, const char **trial_argv,
    void (*done)(const struct new_binary *, const struct error *));
