/* Every limit and interval that a client or the host can run into. */
#pragma once

#include <stddef.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Memory that requests and retained output may hold together: an eighth of RAM, or this. */
#define BUDGET_MIN_BYTES (64 * MIB)
#define BUDGET_SHARE_OF_RAM 8
/* What one buffer may hold without being counted, so that a hog cannot block small calls. */
#define BUDGET_EXEMPT_BYTES (64 * KIB)

/* Threads for blocking calls. Each can be stuck for ever on a dead mount. */
#define WORKERS_MAX 256
#define WORKERS_URGENT_MAX 16
#define WORKER_IDLE_MS 1000
#define WORKER_STACK_BYTES (256 * KIB)

#define CONSOLE_QUEUE_BYTES (1 * MIB)
#define LOG_RECORD_BYTES (192 * KIB)
#define JSON_MAX_DEPTH 2048
#define ACCOUNTS_FILE_BYTES (16 * MIB)

#define HTTP_MAX_HEADERS 1024
#define HTTP_HEAD_BYTES (256 * KIB)
#define HTTP_HEAD_TIMEOUT_MS 60000
/* Longer than the 620 s of the host's proxy, so that the proxy always closes first. */
#define HTTP_IDLE_TIMEOUT_MS 640000
/* Unfinished request heads of all connections. Past it, the oldest strangers are dropped. */
#define HTTP_ALL_HEADS_BYTES (8 * MIB)
/* Descriptors that only the vital routes may use. */
#define HTTP_RESERVED_DESCRIPTORS 32
#define HTTP_BODY_CHUNK_BYTES (512 * KIB)
/* A response with this much unsent is congested. */
#define HTTP_OUTPUT_BYTES (128 * KIB)
#define HTTP_JSON_BODY_BYTES (4 * MIB)
#define HTTP2_MAX_STREAMS 128

#define RPC_MESSAGE_BYTES (64 * MIB)
#define RPC_MESSAGE_ELEMENTS 1000000
#define RPC_LIST_BYTES (256 * MIB)
#define RPC_KEEPALIVE_SECONDS 90
/* A larger message is decoded on a worker, and a larger list is worth compressing. */
#define RPC_LARGE_BYTES (64 * KIB)

#define PROCESS_INPUT_BYTES (64 * MIB)
#define PROCESS_OUTPUT_BYTES (1 * MIB)
#define PROCESS_ENDINGS_BYTES (32 * MIB)
#define PROCESS_SEEN_ENDING_MS 30000
#define PROCESS_UNSEEN_ENDING_MS 600000
#define PROCESS_STALLED_CLIENT_MS 2000

#define WATCH_QUEUE_BYTES (16 * MIB)
#define METADATA_KEY_BYTES 246
#define METADATA_TOTAL_BYTES 4096
