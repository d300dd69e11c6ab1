/* Tells this boot of the machine or container from every other. */
#pragma once

#include "base/error.h"

/* A text that the caller frees, or NULL if /proc does not say. */
char *boot_identify(struct error *);
