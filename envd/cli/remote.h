/* The daemon that a subcommand talks to: where it is, what each request carries, and its errors. */
#pragma once

#include "http/client/exchange.h"

#define REMOTE_DEFAULT_ADDRESS "tcp:127.0.0.1:49983"
#define REMOTE_RETRY_PAUSE_MS 100

struct remote {
	struct address address;
	char *token;      /* or NULL */
	bool is_own;      /* no address was given, and the client is in a sandbox */
	const char *user; /* NULL for the daemon's default */
};

/* Whether a daemon runs, or has run, on this machine. */
bool remote_is_in_sandbox(void);
/* Each takes its flag's value, or NULL. */
int remote_locate(struct remote *, const char *address, struct error *);
int remote_read_token(struct remote *, const char *path, struct error *);

/* Sends a request's head, with these whole lines after the usual headers, and any body so far. */
int remote_begin(const struct remote *, struct exchange *, const char *method, const char *target,
    const char *headers, struct span body, struct error *);
/* Receives the head. For a status other than success it reads the body too, and fails with that. */
int remote_receive_head(struct exchange *, struct error *);
/* Fails with the error that a JSON body or the end of a stream holds, if it holds one. */
int remote_read_error(struct buf *text, struct error *);

/* Whether the failure is one that a broken connection or an upgrade gives for a while. */
bool remote_is_away(const struct error *);
/* What to do about it, to follow the message; or "". */
const char *remote_advice(const struct error *);
