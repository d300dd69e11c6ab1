/*
 * A process's output, from its pipes or terminal to those who follow it. All of it passes through
 * one backlog, in which each follower is a position.
 *
 * With no follower the process runs freely. Otherwise it runs at the pace of the quickest, until
 * the slowest is a whole backlog behind and holds everyone up.
 *
 * Once the process has waited for PROCESS_OUTPUT_WAIT_MS, what the slowest has not taken goes to a
 * file, which is closed when that follower has caught up. If the file can take no more, and the
 * slowest takes nothing for PROCESS_STALLED_CLIENT_MS while another is waiting, it is cut off.
 *
 * A file outlasts the last follower, for one that connects again, until it holds the process up
 * for PROCESS_STALLED_CLIENT_MS.
 */
#pragma once

#include "base/loop.h"
#include "process/backlog.h"
#include "process/output_file.h"
#include "process/output_reader.h"

struct follower;

/* None of these may call back into the output. A follower is dropped before finish or cut_off. */
struct follower_ops {
	/* True means: hand it nothing until output_advance is called. */
	bool (*is_full)(struct follower *);
	/* A number that changes whenever its client takes bytes. */
	uint64_t (*progress)(struct follower *);
	/* Its position is already past these bytes. */
	void (*take)(struct follower *, struct backlog_run);
	void (*finish)(struct follower *);
	void (*cut_off)(struct follower *, const struct error *);
};

struct follower {
	struct list link;
	const struct follower_ops *ops;
	uint64_t position;
	uint64_t progress_at_stall;
};

enum output_state {
	OUTPUT_FLOWING,
	OUTPUT_WINDING_DOWN,
	OUTPUT_CLOSED,
	OUTPUT_FINISHED,
};

struct output {
	enum output_state state;
	bool is_terminal;
	bool was_stderr_last; /* the channels take turns, so that neither starves the other */
	struct output_reader out, err; /* out is stdout or the terminal */
	struct backlog backlog;
	struct output_file *file; /* or NULL; it reaches at least to the backlog's start */
	uint64_t stalled_at;      /* the position for whose sake the file is being written */
	uint64_t sent;            /* the furthest that any follower has come */
	uint64_t stderr_total;
	struct list followers;
	struct timer patience, stall;
	void (*on_closed)(struct output *);
	/* If set, it sees all output as it is read, without counting as a follower. */
	void (*on_read)(struct output *, struct backlog_run);
};

/* The callback says that the last descriptor has closed. Any call but this one may lead to it. */
void output_init(struct output *, bool is_terminal, void (*on_closed)(struct output *));
/* Takes the descriptors; either may be -1. */
void output_open(struct output *, int stdout_or_terminal, int stderr_fd);
/* Whether any process still has one of them open. */
bool output_has_writers(const struct output *);
/* Reads what has been written by now, and then closes the descriptors. */
void output_wind_down(struct output *);
/* Once it has closed: opens it again, for a short text on stderr. False if it could not. */
bool output_append(struct output *, struct span text);
/* Once it has closed: finishes each follower, present or future, that has had everything. */
void output_finish(struct output *);
/* There must be no follower, and no open descriptor. */
void output_free(struct output *);

/* Takes a file that an earlier image wrote, once the backlog has been restored. */
void output_adopt_file(struct output *, int fd, uint64_t origin, uint64_t start, uint64_t end);

/* The first position that is kept, in the backlog or the file. */
uint64_t output_first_kept(const struct output *);
/* The first position that is kept and that no follower has been sent. */
uint64_t output_first_unsent(const struct output *);
/* The follower's position must be one that is kept. It may be finished before this returns. */
void output_follow(struct output *, struct follower *);
void output_unfollow(struct output *, struct follower *);
/* A follower has room again. */
void output_advance(struct output *);

/* Gives back the memory of what precedes the position, except what a follower still needs. */
void output_shed(struct output *, uint64_t position);
