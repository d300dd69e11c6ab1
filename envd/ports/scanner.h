/*
 * When to scan for listeners: often while processes are active, rarely when they are not, and never
 * while nobody wants to know. A scan that fails is reported to nobody's on_scan.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "ports/listener.h"

struct scanner_observer {
	struct list link;
	/* The listeners last until this returns. */
	void (*on_scan)(struct listeners);
	/* May be NULL. */
	void (*on_failure)(const struct error *);
};

/* Observers are told in the order of their adding. Both may be repeated, and from a callback. */
void scanner_add(struct scanner_observer *);
void scanner_remove(struct scanner_observer *);

/* Processes are active. Cheap. */
void scanner_note_activity(void);
/* Brings the next scan forward, as far as the kind of scan allows. */
void scanner_hurry(void);
/* From on_scan: asks for a scan at this time of clock_ms, to settle what this one has found. */
void scanner_look_again(uint64_t due_ms);
/* When the latest scan began. Its listeners were all open at some time since. */
uint64_t scanner_began_ms(void);
/* Scans before returning. False if that cannot be done without blocking, or fails. */
bool scanner_scan_now(void);
/* Whether scans run on a worker, and so may be out of date when they are reported. */
bool scanner_is_slow(void);
