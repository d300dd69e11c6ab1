#include "host/mmds/identity.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/worker.h"
#include "host/logs/log_export.h"
#include "sandbox/defaults.h"
#include "sandbox/restart_state.h"
#include "sandbox/run_directory.h"

static mode_t id_file_mode;

/* The two ids, with a NUL between them. */
static int
write_ids(struct span ids, struct error *error)
{
	struct span sandbox_id = span_cut(&ids, '\0');

	if (run_directory_write(RUN_SANDBOX_ID_PATH, sandbox_id, id_file_mode, error) != 0)
		return -1;
	return run_directory_write(RUN_TEMPLATE_ID_PATH, ids, id_file_mode, error);
}

static void
on_written(UNUSED struct span ids, const struct error *failure)
{
	if (failure != NULL)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot publish the ids", failure);
}

void
identity_set(const struct mmds_document *document)
{
	static struct background_job job = {WORK_LANE_HOST, .run = write_ids, .done = on_written};
	const char *sandbox_id = document->sandbox_id, *template_id = document->template_id;
	struct buf ids = {0};
	bool has_changed = defaults_set_system_variable("E2B_SANDBOX_ID", sandbox_id);

	if (defaults_set_system_variable("E2B_TEMPLATE_ID", template_id) || has_changed)
		restart_state_save();
	buf_add(&ids, sandbox_id, strlen(sandbox_id) + 1);
	buf_add_text(&ids, template_id);
	background_job_request(&job, buf_span(&ids));
	buf_free(&ids);
	if (document->log_address[0] != '\0')
		log_export_direct(document->log_address, sandbox_id, template_id);
}

void
identity_start(bool is_in_firecracker)
{
	const char *value = is_in_firecracker ? "true" : "false";
	mode_t mask = umask(0);
	struct error error;

	umask(mask);
	id_file_mode = 0666 & ~mask;
	defaults_set_system_variable("E2B_SANDBOX", value);
	/* Not on a worker: /run is in memory, and the file must be there for the first command. */
	if (run_directory_write(RUN_SANDBOX_PATH, span_of(value), 0444, &error) != 0)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot publish E2B_SANDBOX", &error);
}
