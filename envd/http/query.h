/* A URL's query: pairs joined by '&', with %XX escapes and '+' for a space. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Refuses a malformed escape, and a NUL, which would cut a path short. */
int query_check(const char *query, struct error *);
/* The first value of that name, decoded into the arena, or NULL. The query has been checked. */
const char *query_find(const char *query, const char *name, struct arena *);
