/* The limits of the host's calls. */
#pragma once

#include "base/limits.h"

#define LOG_QUEUE_BYTES (8 * MIB)
#define INIT_MAX_VARIABLES 65536
#define INIT_MAX_VOLUMES 1024
/* /etc/hosts, the CA bundle and its state. */
#define INIT_FILE_BYTES (16 * MIB)
/* One exchange with the metadata service or the log collector. */
#define FETCH_TIMEOUT_MS 10000
#define FETCH_RESPONSE_BYTES (64 * KIB)
