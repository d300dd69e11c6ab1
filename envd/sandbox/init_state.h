/* What /init and the live upgrade tell each other, and token.c, which holds it. For the loop only.
 */
#pragma once

#include "base/util.h"

extern struct init_state {
	const char
	    *upgrade_outcome; /* for X-Envd-Handover; NULL unless an upgrade started this image */
	bool is_initialised;  /* an /init has succeeded since this image started */
} init_state;
