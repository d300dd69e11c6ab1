/*
 * The handover file, a part at a time. /run is memory, so neither image may hold the file's
 * contents beside the file: the writer gives up each process's output as it adds it, and the reader
 * frees each part of the file as it takes it. Messages written one after another read as a single
 * one.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/span.h"
#include "handover/handover.pb-c.h"

struct handover_file {
	int fd;
	FILE *stream;
	ProtobufCBuffer out;
	size_t len; /* of the parts that are whole */
};

/* The flags are those that create it, or 0. Either way, handover_file_remove must follow. */
int handover_file_open(struct handover_file *, int flags, struct error *);
void handover_file_remove(struct handover_file *);

/* After a part has been packed into out. */
int handover_file_end_part(struct handover_file *, struct error *);

/* Checks it, and returns all but the processes, exits and watchers. The caller frees that. */
Handover__State *handover_file_read_rest(const struct handover_file *, struct error *);

/*
 * Passes on each of those as a part of its own, and destroys the file's contents as it goes. The
 * function for watchers may be NULL.
 */
void handover_file_take_parts(const struct handover_file *,
    void (*take_process_or_exit)(Handover__State *part), void (*take_watcher)(struct span packed));
