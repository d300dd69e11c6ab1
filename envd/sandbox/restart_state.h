/*
 * What a restarted daemon must know to serve its owner and nobody else: the token's hash and the
 * defaults. It is kept in a root-only file, which counts only within one boot of the machine or
 * container. For the loop only.
 */
#pragma once

#include "base/span.h"

/*
 * After the flags have set their token and defaults. Daemons on different ports have different
 * files. An upgrade brings its own defaults, and serves nobody before /init.
 */
void restart_state_start(uint16_t port, bool is_upgrade);
/* The token or the defaults have changed. */
void restart_state_save(void);
/* The daemon is ending on purpose, so its host may give the next one a new token. */
void restart_state_mark_stopped(void);

/* Whether /init may store this token, which is not the stored one, when nobody vouches for it. */
bool restart_state_admits(struct span token);
/* An /init is being applied. The first one replaces the restored defaults, not adds to them. */
void restart_state_forget(void);

/* How many daemons were started before this one, in this boot. */
uint64_t restart_state_count(void);
