/* Every limit that a client or the host can run into. What only tunes one module stays there. */
#pragma once

#include <stddef.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Memory that requests and retained output may hold together: an eighth of RAM, or this. */
#define BUDGET_MIN_BYTES (64 * MIB)
#define BUDGET_SHARE_OF_RAM 8
/* Up to this it is a quarter, so that a usual sandbox has room for the largest input as base64. */
#define BUDGET_QUARTER_BYTES (96 * MIB)
/* What one buffer may hold without being counted, so that a hog cannot block small calls. */
#define BUDGET_EXEMPT_BYTES (64 * KIB)
/* The most memory that the limit on commands keeps back for the rest of the system. */
#define WORKLOAD_KEPT_BACK_BYTES (128 * MIB)

/* Threads for the blocking calls of one lane. Each can be stuck for ever on a dead mount. */
#define WORKERS_MAX 256
#define WORKERS_FILES_MAX 1024
#define WORKERS_HOST_MAX 16
#define WORKERS_CPU_MAX 8
/* Calls at once on one remote mount or one path, and on one local mount. Further ones wait. */
#define MOUNT_WORKERS_MAX 128
#define MOUNT_LOCAL_WORKERS_MAX 384
/* If none of those comes back for this long, further ones are refused. */
#define MOUNT_STUCK_MS 5000
#define WORKER_IDLE_MS 1000
#define WORKER_STACK_BYTES (256 * KIB)

#define CONSOLE_QUEUE_BYTES (1 * MIB)
#define LOG_REFUSALS_PER_SECOND 10
#define LOG_RECORD_BYTES (192 * KIB)
#define LOG_COMMAND_BYTES (16 * KIB)
#define JSON_MAX_DEPTH 2048
#define ACCOUNTS_FILE_BYTES (16 * MIB)

#define HTTP_MAX_HEADERS 1024
#define HTTP_HEAD_BYTES (256 * KIB)
#define HTTP_HEAD_TIMEOUT_MS 60000
/* Longer than the 620 s of the host's proxy, so that the proxy always closes first. */
#define HTTP_IDLE_TIMEOUT_MS 640000
#define HTTP_KEEPALIVE_SECONDS 15
/* Connections that have shown no credential, and what they hold. Past either, the oldest go. */
#define HTTP_STRANGERS_MAX 2048
#define HTTP_STRANGERS_BYTES (16 * MIB)
/* After answering with the body unread: how long to discard it, and how long a pause ends that. */
#define HTTP_LINGER_MS 30000
#define HTTP_LINGER_PAUSE_MS 2000
/* Descriptors that only the vital routes may use. */
#define HTTP_RESERVED_DESCRIPTORS 32
/* How much of a body is read ahead. Only a few bodies at a time get the wide window. */
#define HTTP_BODY_WINDOW_BYTES (64 * KIB)
#define HTTP_WIDE_WINDOW_BYTES (1 * MIB)
#define HTTP_WIDE_WINDOWS_MAX 6
/* A response with this much unsent is congested. */
#define HTTP_OUTPUT_BYTES (128 * KIB)
/* What the kernel may hold for a client beyond the bytes in flight. It would otherwise be 4 MiB. */
#define HTTP_UNSENT_BYTES (64 * KIB)
#define HTTP_JSON_BODY_BYTES (4 * MIB)
#define HTTP2_MAX_STREAMS 1024
/* On a connection with more streams than this, their unread bodies count against the budget. */
#define HTTP2_EXEMPT_STREAMS 128
/* A client that cancels streams faster is told to go away. It can always cancel all that it has. */
#define HTTP2_RESETS_AT_ONCE (2 * HTTP2_MAX_STREAMS)
#define HTTP2_RESETS_PER_SECOND 100

#define RPC_MESSAGE_BYTES (64 * MIB)
/* What a message may hold beside a piece of input of that size. */
#define RPC_INPUT_OVERHEAD_BYTES (128 * KIB)
#define RPC_MESSAGE_ELEMENTS 1000000
/* Repeats of a field that holds one message. Protobuf allows them, though no encoder makes them. */
#define RPC_MESSAGE_MERGES 16
#define RPC_LIST_BYTES (256 * MIB)
#define RPC_KEEPALIVE_SECONDS 90
/* A larger message is decoded on a worker, and a larger list is worth compressing. */
#define RPC_LARGE_BYTES (64 * KIB)

#define PROCESS_TAG_BYTES (64 * KIB)
/* The most that Linux lets arguments and variables take, whatever the stack's limit. */
#define PROCESS_ARGUMENTS_BYTES (6 * MIB)
/* For each user. Within the second, no variable is too long for a program to be run. */
#define SESSIONS_MAX 128
#define SESSION_BYTES (128 * KIB)
/* What the details of a process show of its command line. */
#define PROCESS_COMMAND_LINE_BYTES 200
#define PROCESS_INPUT_BYTES (64 * MIB)
#define PROCESS_OUTPUT_BYTES (1 * MIB)
/* What a stalled client has not taken goes to a file, once its process has waited this long. */
#define PROCESS_OUTPUT_WAIT_MS 250
#define PROCESS_OUTPUT_FILE_BYTES (64 * MIB)
#define PROCESS_OUTPUT_SHARE_OF_DISK 10
#define PROCESS_ENDINGS_BYTES (32 * MIB)
#define PROCESS_SEEN_ENDING_MS 30000
#define PROCESS_UNSEEN_ENDING_MS 600000
#define PROCESS_STALLED_CLIENT_MS 2000

#define WATCH_QUEUE_BYTES (16 * MIB)
/* What a watch's queue may hold uncounted, so that a hog cannot break quiet ones. */
#define WATCH_EXEMPT_BYTES (4 * KIB)
/* A queue that has gone unread for this long gives way to kept output when memory runs short. */
#define WATCH_UNREAD_MS 5000
/* inotify descriptors: a quarter of the kernel's default for a user. Further watches share them. */
#define WATCH_DESCRIPTORS_MAX 32
/* How long a new image waits for restored watches before it listens. */
#define WATCH_RESTORE_MS 2000
/* The names of the directories that one walk is inside. */
#define WALK_NAMES_BYTES (1024 * MIB)
#define METADATA_KEY_BYTES 246
#define METADATA_TOTAL_BYTES 4096

#define LOG_QUEUE_BYTES (8 * MIB)
#define INIT_MAX_VARIABLES 65536
#define INIT_MAX_VOLUMES 1024
/* One system call on a volume's path; one mount with all its retries; and one command in it. */
#define VOLUME_CALL_MS 10000
#define VOLUME_MOUNT_MS 20000
#define VOLUME_COMMAND_MS 10000
#define VOLUME_RETRY_WINDOW_MS 10000
/* The host's other calls need the rest of its workers. */
#define VOLUME_STUCK_CALLS_MAX (WORKERS_HOST_MAX / 4)
/* /etc/hosts, the CA bundle and its state. */
#define INIT_FILE_BYTES (16 * MIB)
#define CPUS_FAILED_ATTEMPTS_MAX 10
/* What is kept of the output of the daemon's own commands, such as mount. */
#define COMMAND_CAPTURE_BYTES (16 * KIB)
/* One exchange with the metadata service or the log collector. */
#define FETCH_TIMEOUT_MS 10000
#define FETCH_RESPONSE_BYTES (64 * KIB)
#define FETCH_MAX_HEADERS 64
#define MMDS_POLL_LIMIT_MS 60000
/* iptables itself waits up to 5 s for its lock. */
#define MMDS_IPTABLES_MS 10000

/* An upload's paths are kept for its reply, and to refuse one that comes twice. */
#define UPLOAD_PATHS_BYTES (64 * MIB)
#define MULTIPART_BOUNDARY_BYTES 200
#define MULTIPART_HEAD_BYTES (32 * KIB)
/* A file up to this size is written at once, and its content never waits on a disk. */
#define OVERWRITE_HELD_BYTES (64 * KIB)
/* A file up to this size is read at once, so that its download cannot break off. */
#define DOWNLOAD_HELD_BYTES (1 * MIB)
/* A piece of a body that inflates, or waits for a pipe, for longer ends if its client has closed.
 */
#define UPLOAD_PIECE_MS 2000
/* How often a transfer that waits for a pipe looks whether it is still wanted. */
#define PIPE_LOOK_MS 100
/* A request for more ranges gets the whole file. */
#define DOWNLOAD_MAX_RANGES 64
#define DOWNLOAD_GZIP_MIN_BYTES (4 * KIB)
/* Names that a tar remembers: for hard links, or of the parents that unpacking it has made. */
#define ARCHIVE_LINKS_BYTES (1 * MIB)
/* A tar that is unpacked: its entries, a name, and one entry's pax header or map of holes. */
#define ARCHIVE_ENTRIES_MAX 1000000
#define ARCHIVE_NAME_BYTES (16 * KIB)
#define ARCHIVE_HEADER_BYTES (1 * MIB)

/* Pauses between scans for listeners. Process activity brings on the first two. */
#define PORTS_SCAN_HURRIED_MS 10
#define PORTS_SCAN_ACTIVE_MS 15
#define PORTS_SCAN_IDLE_MS 250
#define PORTS_SCAN_PROC_MS 1000
#define PORTS_ACTIVITY_LASTS_MS 10000
#define PORTS_SCAN_BYTES (4 * MIB)
/* How long a listener on all of one family's addresses is given to bring its twin. */
#define PORTS_TWIN_WAIT_MS 50
/* Further ports are bound instead. The map takes 16 bytes of the kernel's memory for each. */
#define PORTS_STEERED 4096
#define PORTS_BACKLOG 4096
#define PORTS_DIAL_TIMEOUT_MS 120000
/* How long clients wait for a server that has gone. It outlasts the longest pause between scans. */
#define PORTS_REFUSED_WAIT_MS 1500
#define PORTS_KEEPALIVE_SECONDS 60
#define PORTS_PIPE_BYTES (256 * KIB)
/* How long what arrived before a reset is still delivered. */
#define PORTS_RESET_GRACE_MS 1000

/* Cgroups that one walk of the tree sees, and that a freeze looks at unless it is told. */
#define FREEZE_CGROUPS_MAX 8192
#define FREEZE_CGROUPS_DEFAULT 512
#define FREEZE_LOG_FLUSH_MS 2000
#define FREEZE_WATCHDOG_MS 600000
/* How long a freeze waits for starts under way, and how long a new start waits for its outcome. */
#define FREEZE_STARTS_WAIT_MS 250
#define FREEZE_START_HOLD_MS 100
/* An upgrade's waits: for the new binary's -version, the workload, the workers, and then /init. */
#define UPGRADE_TRIAL_MS 10000
#define UPGRADE_FREEZE_MS 2000
#define UPGRADE_IDLE_MS 2000
#define UPGRADE_INIT_MS 60000

#define PID1_RESTART_INTERVAL_MS 1000
/* How long a shutdown waits after its SIGKILL. */
#define PID1_KILL_WAIT_MS 3000
/* How long the daemon, at its exit, waits for the log to be read. */
#define SHUTDOWN_LOG_MS 250
/* How long SIGTERM waits for uploads and moves to finish or be taken back. */
#define SHUTDOWN_FILES_MS 2500
/* A container ends when its daemon has failed so many times in a row, each so soon after starting.
 */
#define PID1_FAILED_STARTS 3
#define PID1_FAILED_START_MS 10000

/* Before a service that has failed starts again. A run as long as the second resets the pause. */
#define SERVICE_FIRST_PAUSE_MS 100
#define SERVICE_LONGEST_PAUSE_MS 30000
/* A longer line of its output is split in the log. */
#define SERVICE_LINE_BYTES (16 * KIB)

#define FLAG_FILE_BYTES MIB
#define TOKEN_FILE_BYTES (4 * KIB)
