#include "sandbox/run_file.h"

#include "base/log.h"
#include "base/worker.h"
#include "sandbox/run_directory.h"

#define RETRY_MS 1000
/* /run is normally in memory, but it may be on a frozen disk. */
#define WAIT_MS 1000

static int write_current(struct span contents, struct error *);
static void on_written(struct span contents, const struct error *failure);

static struct background_job job = {WORK_LANE_HOST, .run = write_current, .done = on_written};
static struct list outdated = LIST_INIT(outdated);
static struct run_file *current; /* the one that the job is writing, or NULL */

static struct {
	void (*done)(void *context);
	void *context;
	struct timer deadline;
} waiter;

static void
end_wait(struct timer *deadline)
{
	timer_stop(deadline);
	waiter.done(waiter.context);
}

void
run_file_await_all(void (*done)(void *), void *context)
{
	require(!timer_is_running(&waiter.deadline));
	waiter.done = done;
	waiter.context = context;
	if (current != NULL)
		timer_start(&waiter.deadline, WAIT_MS, end_wait);
	else
		done(context);
}

static int
write_current(struct span contents, struct error *error)
{
	int result = run_directory_write(current->path, contents, 0600, error);

	if (result != 0 && current->is_removed_on_failure)
		run_directory_remove(current->path);
	return result;
}

static void
write_next(void)
{
	struct buf contents = {0};

	current = container_of(list_shift(&outdated), struct run_file, link);
	current->describe(&contents);
	background_job_request(&job, buf_span(&contents));
	buf_free(&contents);
}

static void
on_retry(struct timer *timer)
{
	run_file_save(container_of(timer, struct run_file, retry));
}

static void
on_written(UNUSED struct span contents, const struct error *failure)
{
	if (failure != NULL && !current->has_complained)
		log_failure(LOG_LEVEL_WARN, "envd", "settings will not survive a restart", failure);
	if (failure != NULL && failure->errnum != EROFS && failure->errnum != EACCES)
		timer_start(&current->retry, RETRY_MS, on_retry);
	current->has_complained = failure != NULL;
	current = NULL;
	if (!list_is_empty(&outdated))
		write_next();
	else if (timer_is_running(&waiter.deadline))
		end_wait(&waiter.deadline);
}

void
run_file_save(struct run_file *file)
{
	timer_stop(&file->retry);
	if (!list_is_linked(&file->link))
		list_append(&outdated, &file->link);
	if (current == NULL)
		write_next();
}
