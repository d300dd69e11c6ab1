#pragma once

/* A promise: the host turns on every feature that E2B's daemon had at or below this version. */
#define ENVD_VERSION "0.12.0+c.1"
