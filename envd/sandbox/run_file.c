#include "sandbox/run_file.h"

#include "base/alloc.h"
#include "base/log.h"
#include "sandbox/run_directory.h"

#define RETRY_MS 1000
/* /run is normally in memory, but it may be on a frozen disk. */
#define WAIT_MS 1000

static size_t writes_pending;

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
	if (writes_pending > 0)
		timer_start(&waiter.deadline, WAIT_MS, end_wait);
	else
		done(context);
}

static void
write_contents(struct work *work)
{
	struct run_file *file = container_of(work, struct run_file, work);
	struct error error;

	if (run_directory_write(file->path, buf_span(&file->contents), 0600, &error) == 0)
		return;
	file->failure = memcpy(xmalloc(sizeof error), &error, sizeof error);
	if (file->is_removed_on_failure)
		unlink(file->path);
}

static void
on_retry(struct timer *timer)
{
	run_file_save(container_of(timer, struct run_file, retry));
}

static void
on_failure(struct run_file *file, const struct error *failure)
{
	if (!file->has_complained)
		log_failure(LOG_LEVEL_WARN, "envd", "settings will not survive a restart", failure);
	/* The last is for a directory that could not be made. */
	if (failure->errnum != EROFS && failure->errnum != EACCES && failure->errnum != ENOENT)
		timer_start(&file->retry, RETRY_MS, on_retry);
}

static void
on_written(struct work *work)
{
	struct run_file *file = container_of(work, struct run_file, work);

	if (file->failure != NULL)
		on_failure(file, file->failure);
	file->has_complained = file->failure != NULL;
	free(file->failure);
	file->failure = NULL;
	buf_free(&file->contents);
	if (file->is_outdated)
		run_file_save(file);
	if (--writes_pending == 0 && timer_is_running(&waiter.deadline))
		end_wait(&waiter.deadline);
}

void
run_file_save(struct run_file *file)
{
	file->is_outdated = file->work.is_pending;
	if (file->is_outdated)
		return;
	timer_stop(&file->retry);
	file->describe(&file->contents);
	writes_pending++;
	work_submit_host(&file->work, write_contents, on_written);
}

void
run_file_save_now(struct run_file *file)
{
	require(!file->work.is_pending);
	file->describe(&file->contents);
	writes_pending++;
	write_contents(&file->work);
	on_written(&file->work);
}
