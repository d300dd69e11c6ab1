/*
 * What a restarted daemon must know to serve its owner and nobody else: the token's hash and the
 * defaults. It is kept in a root-only file, which counts only within one boot of the machine or
 * container. For the loop only.
 */
#pragma once

#include "base/span.h"

/*
 * In init mode this names a second copy, in a file that process 1 holds in memory. That one can be
 * written even where /run cannot, and nobody can remove it.
 */
#define RESTART_STATE_VARIABLE "ENVD_INIT_STATE"

/*
 * After the flags have set their token and defaults. Daemons on different ports have different
 * files. An upgrade brings its own defaults, and serves nobody before /init.
 */
void restart_state_start(uint16_t port, bool is_upgrade);
/* The token or the defaults have changed. */
void restart_state_save(void);

/* Whether /init may store this token, which is not the stored one, when nobody vouches for it. */
bool restart_state_admits(struct span token);
/* An /init has set the token, or has said that there is none. */
void restart_state_forget_hash(void);

/* How many daemons were started before this one, in this boot. */
uint64_t restart_state_count(void);
