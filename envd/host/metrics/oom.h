/* The kernel's recent out-of-memory kills, from /dev/kmsg. */
#pragma once

#include "base/json_writer.h"

struct oom_kill {
	uint64_t sequence; /* of the kernel's record */
	char process[64];  /* 15 bytes, each of which the kernel may write as \xNN */
};

/* Reads the log from its oldest record, and then follows it. */
void oom_start(void);
/* Adds the last 32 kills, oldest first. Adds nothing unless the log has been read to its end. */
void oom_put_kills(struct json_writer *, const char *key);

/* False if the record is not the kernel's report of a kill. */
bool oom_parse_record(struct span record, struct oom_kill *);
