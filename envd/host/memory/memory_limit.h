/* The limit on the memory of commands, which follows the guest's memory as the host adds to it. */
#pragma once

#include "base/json_writer.h"

/* Writes the limit. With follows, and if the cgroups have limits, it is then kept up to date. */
void memory_limit_start(bool follows);
/* Works the limit out again, in the background. */
void memory_limit_refresh(void);

/* The members of X-Envd-Memory and of /metrics, as of the latest run. They read no file. */
void memory_limit_put_header(struct json_writer *);
void memory_limit_put_metrics(struct json_writer *);
