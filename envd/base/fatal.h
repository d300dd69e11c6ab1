/* The two ways in which the daemon stops itself. Its supervisor then starts it again. */
#pragma once

#include "base/util.h"

/* For what the system refuses. Prints the reason on stderr and exits with 1. */
_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * For a broken contract between two parts of the daemon, in every build: names the function and the
 * condition, and aborts. Nothing that a client sends may make the condition false.
 */
#define require(condition) ((condition) ? (void)0 : require_failed(__func__, #condition))
_Noreturn void require_failed(const char *function, const char *condition) __attribute__((cold));

/* For a state's setter. moves[from] is the set of states that may follow, made with STATE(). */
#define STATE(state) (1U << (state))
#define require_move(moves, from, to) require(((moves)[from] & STATE(to)) != 0)
