#pragma once

/* Cgroups that one walk of the tree sees, and that a freeze looks at unless it is told. */
#define FREEZE_CGROUPS_MAX 8192
#define FREEZE_CGROUPS_DEFAULT 512
#define FREEZE_LOG_FLUSH_MS 2000
#define FREEZE_WATCHDOG_MS 600000
/* An upgrade's waits: for the new binary's -version, the workload, the workers, and then /init. */
#define UPGRADE_TRIAL_MS 10000
#define UPGRADE_FREEZE_MS 2000
#define UPGRADE_IDLE_MS 2000
#define UPGRADE_INIT_MS 60000
