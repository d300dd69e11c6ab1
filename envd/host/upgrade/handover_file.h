/*
 * The handover file, a part at a time. /run is memory, so neither image may hold the file's
 * contents beside the file: the writer gives up each process's output as it adds it, and the reader
 * frees each part of the file as it takes it. Messages written one after another read as a single
 * one.
 */
#pragma once

#include "base/error.h"
#include "handover/handover.pb-c.h"

struct handover_file {
	int fd;
	size_t len; /* of the parts that are whole */
};

/* The file must not exist. Whatever these return, handover_file_remove must follow. */
int handover_file_create(struct handover_file *, struct error *);
int handover_file_open(struct handover_file *, struct error *);
void handover_file_remove(struct handover_file *);

int handover_file_append(struct handover_file *, const Handover__State *part, struct error *);

/* Checks all of it, and returns everything but the processes and exits. The caller frees that. */
Handover__State *handover_file_read_rest(const struct handover_file *, struct error *);
/* Passes on each process and exit as a part of its own. It destroys the file's contents. */
void handover_file_take_processes(const struct handover_file *,
    void (*take)(Handover__State *part, void *context), void *context);
