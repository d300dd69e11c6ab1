/* Sends log records to the host's collector, one POST each, from a bounded queue. */
#pragma once

#include "base/loop.h"

/* Begins to queue records. They wait until there is somewhere to send them. */
void log_export_start(void);
/* Names the collector's URL, and the ids that each record gets as it is sent. */
void log_export_direct(const char *url, const char *sandbox_id, const char *template_id);
/* The guest may be fresh from a snapshot, where a kept connection leads nowhere. */
void log_export_resume(void);

/* Goes inside its owner, which must last until done is called. */
struct log_flush {
	struct list link;
	struct timer deadline;
	void (*done)(struct log_flush *);
};

/*
 * Sends what is queued for at most limit_ms, which may be 0, and then empties the queue, so that a
 * snapshot holds none of it. Until the next resume, no idle connection is kept either. Calls done
 * once, and never from inside this call.
 */
void log_export_flush(struct log_flush *, uint64_t limit_ms, void (*done)(struct log_flush *));
