#include "host/mmds/identity.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/worker.h"
#include "sandbox/defaults.h"

struct ids {
	struct work work;
	char *sandbox_id, *template_id;
	struct error error;
};

static struct ids *writing, *waiting;
static mode_t id_file_mode;

static void write_waiting(void);

static void
ids_free(struct ids *ids)
{
	if (ids == NULL)
		return;
	free(ids->sandbox_id);
	free(ids->template_id);
	free(ids);
}

static int
write_file(const char *name, const char *value, mode_t mode, struct error *error)
{
	char *path = xasprintf(RUN_DIRECTORY "/.%s", name);

	if (mkdir(RUN_DIRECTORY, 0755) == 0)
		chmod(RUN_DIRECTORY, 0755);
	int result = file_replace(path, span_of(value), mode, error);
	free(path);
	return result;
}

static void
write_ids(struct work *work)
{
	struct ids *ids = container_of(work, struct ids, work);

	if (write_file("E2B_SANDBOX_ID", ids->sandbox_id, id_file_mode, &ids->error) == 0)
		write_file("E2B_TEMPLATE_ID", ids->template_id, id_file_mode, &ids->error);
}

static void
on_written(struct work *work)
{
	(void)work;
	if (writing->error.code != ERROR_NONE)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot publish the ids", &writing->error);
	ids_free(writing);
	writing = NULL;
	write_waiting();
}

static void
write_waiting(void)
{
	if (writing != NULL || waiting == NULL)
		return;
	writing = waiting;
	waiting = NULL;
	work_submit_urgent(&writing->work, write_ids, on_written);
}

void
identity_set(const char *sandbox_id, const char *template_id)
{
	defaults_set_system_variable("E2B_SANDBOX_ID", sandbox_id);
	defaults_set_system_variable("E2B_TEMPLATE_ID", template_id);

	ids_free(waiting);
	waiting = xmalloc(sizeof *waiting);
	*waiting =
	    (struct ids){.sandbox_id = xstrdup(sandbox_id), .template_id = xstrdup(template_id)};
	write_waiting();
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
	if (write_file("E2B_SANDBOX", value, 0444, &error) != 0)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot publish E2B_SANDBOX", &error);
}
