/* The kernel's recent out-of-memory kills, from /dev/kmsg. */
#pragma once

#include <sys/types.h>

#include "base/json_writer.h"

struct oom_kill {
	uint64_t sequence; /* of the kernel's record */
	pid_t pid;
	char process[64]; /* 15 bytes, each of which the kernel may write as \xNN */
};

/*
 * Follows the log, and tells commands of new kills. Only a hosted daemon also reads the log from
 * its oldest record, keeps trying to open it, and puts kills in its metrics.
 */
void oom_start(bool is_hosted);
/* Adds the last 32 kills, oldest first. Adds nothing unless the log has been read to its end. */
void oom_put_kills(struct json_writer *, const char *key);

/* False if the record is not the kernel's report of a kill. */
bool oom_parse_record(struct span record, struct oom_kill *);
