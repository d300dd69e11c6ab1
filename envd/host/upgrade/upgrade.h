/* POST /upgrade: replaces the daemon's image, while the processes that it started run on. */
#pragma once

#include "http/http.h"

/*
 * Takes the command lines with which a new binary is asked its version, and then takes over. The
 * first word of each is replaced with the binary's path.
 */
void upgrade_start(const char **trial_argv, const char **resume_argv);
void upgrade_serve(struct http_request *);
