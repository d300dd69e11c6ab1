#include "base/worker.h"

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/mount_limit.h"

#define PATIENCE_MS 1
#define RETRY_MS 100
/* Freed memory that stays mapped: enough for calls that come one at a time. */
#define KEPT_HEAP_BYTES (256 * KIB)

/* A sleeping thread. The newest is woken first, so that the surplus stays idle and leaves. */
struct idle_thread {
	struct list link;
	sem_t woken;
};

struct lane {
	struct list queue;
	size_t queued, running, limit;
	bool is_held;
};

#define LANE(name, threads) \
	[name] = {.queue = LIST_INIT(pool.lanes[name].queue), .limit = (threads)}

static struct {
	pthread_mutex_t lock;
	struct lane lanes[WORK_LANES];
	struct list idle, finished;
	int wakeup; /* an eventfd that wakes the loop */
	bool is_wakeup_sent;
	atomic_bool is_check_due; /* the loop will look in a moment, rung or not */

	/* The loop's alone. */
	bool started;
	size_t pending;
	struct poller wakeup_poller;
	struct task dispatching;
	struct timer overdue;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .lanes = {LANE(WORK_LANE_HOST, WORKERS_HOST_MAX), LANE(WORK_LANE_PIPES, WORKERS_MAX),
	LANE(WORK_LANE_WATCHES, WORKERS_MAX), LANE(WORK_LANE_CPU, WORKERS_CPU_MAX),
	LANE(WORK_LANE_FILES, WORKERS_FILES_MAX)},
    .idle = LIST_INIT(pool.idle),
    .finished = LIST_INIT(pool.finished),
};

static _Thread_local const struct work *current;

bool
work_is_unwanted(void)
{
	return current != NULL && current->is_unwanted;
}

static struct lane *
lane_of(const struct work *work)
{
	return &pool.lanes[work->lane];
}

/* How many more threads it could use. */
static size_t
lane_wants(const struct lane *lane)
{
	return lane->is_held ? 0 : min_size(lane->queued, lane->limit - lane->running);
}

static struct work *
take_work(void)
{
	for (struct lane *lane = pool.lanes; lane < pool.lanes + WORK_LANES; lane++) {
		if (lane_wants(lane) > 0) {
			lane->queued--;
			lane->running++;
			return container_of(list_shift(&lane->queue), struct work, link);
		}
	}
	return NULL;
}

/* Called and returns without the lock. False if nobody wanted the thread in time. */
static bool
wait_to_be_woken(struct idle_thread *self)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += WORKER_IDLE_MS / 1000;
	if (sem_timedwait(&self->woken, &until) == 0)
		return true;

	pthread_mutex_lock(&pool.lock);
	bool wanted = !list_is_linked(&self->link);
	list_remove(&self->link);
	pthread_mutex_unlock(&pool.lock);
	while (wanted && sem_wait(&self->woken) != 0)
		continue;
	return wanted;
}

static bool wake_or_start_thread(void);

static void
queue_again(struct list *link)
{
	struct lane *lane = &pool.lanes[WORK_LANE_FILES];

	pthread_mutex_lock(&pool.lock);
	list_append(&lane->queue, link);
	bool is_first = lane->queued++ == 0;
	pthread_mutex_unlock(&pool.lock);
	if (is_first)
		wake_or_start_thread();
}

/* Whether the work is to run now. Once it has been put off, another thread may have it. */
static bool
admit(struct work *work, bool *is_put_off)
{
	if (work->lane != WORK_LANE_FILES)
		return true;
	if (work->refusal != NULL)
		return mount_limit_enter(work->path, work->refusal) == 0;
	*is_put_off = !mount_limit_enter_or_wait(work->path, &work->link, queue_again);
	return !*is_put_off;
}

static void *
worker_main(UNUSED void *unused)
{
	struct idle_thread self = {0};
	struct work *work = NULL;
	bool is_put_off = false;

	loop_is_another_thread = true;
	sem_init(&self.woken, 0, 0);
	do {
		struct work *finished = work;

		/* Be listed as idle before waking the loop, which may have more work. */
		pthread_mutex_lock(&pool.lock);
		if (is_put_off) {
			pool.lanes[WORK_LANE_FILES].running--;
		} else if (finished != NULL) {
			lane_of(finished)->running--;
			list_append(&pool.finished, &finished->link);
		}
		is_put_off = false;
		work = take_work();
		if (work == NULL)
			list_append(pool.idle.next, &self.link);
		bool wakes = !list_is_empty(&pool.finished) && !pool.is_wakeup_sent &&
		    (work == NULL || !pool.is_check_due);
		pool.is_wakeup_sent |= wakes;
		pthread_mutex_unlock(&pool.lock);

		if (wakes)
			eventfd_write(pool.wakeup, 1);
		current = work;
		if (work != NULL && admit(work, &is_put_off))
			work->run(work);
		mount_limit_leave();
	} while (work != NULL || wait_to_be_woken(&self));
	sem_destroy(&self.woken);
#ifndef __GLIBC__ /* Only tests use glibc, whose trim can crash where a sanitizer has the heap. */
	/* A thread to spare means that a busy spell is over. */
	malloc_trim(KEPT_HEAP_BYTES);
#endif
	return NULL;
}

static bool
start_thread(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all, before;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	/* A trapping filter, or a sanitizer, can report only if its signal is not blocked. */
	sigdelset(&all, SIGSYS);
	sigdelset(&all, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int status = pthread_create(&thread, &attributes, worker_main, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return status == 0;
}

static size_t
threads_wanted(void)
{
	size_t wanted = 0;

	pthread_mutex_lock(&pool.lock);
	for (size_t i = 0; i < WORK_LANES; i++)
		wanted += lane_wants(&pool.lanes[i]);
	pthread_mutex_unlock(&pool.lock);
	return wanted;
}

/* False if there is no thread to be had: after a fork bomb has used up the process ids, say. */
static bool
wake_or_start_thread(void)
{
	pthread_mutex_lock(&pool.lock);
	struct list *thread = list_shift(&pool.idle);
	pthread_mutex_unlock(&pool.lock);

	if (thread == NULL)
		return start_thread();
	sem_post(&container_of(thread, struct idle_thread, link)->woken);
	return true;
}

static void
collect_finished(void)
{
	struct list finished = LIST_INIT(finished);
	struct list *link;

	pthread_mutex_lock(&pool.lock);
	while ((link = list_shift(&pool.finished)) != NULL)
		list_append(&finished, link);
	pool.is_wakeup_sent = false;
	pthread_mutex_unlock(&pool.lock);

	while ((link = list_shift(&finished)) != NULL) {
		struct work *work = container_of(link, struct work, link);

		if (--pool.pending == 0)
			uv_unref((uv_handle_t *)pool.wakeup_poller.handle);
		work->is_pending = false;
		if (work->done != NULL)
			work->done(work);
	}
}

static void
on_wakeup(UNUSED struct poller *poller, UNUSED int events)
{
	eventfd_t wakes;

	eventfd_read(pool.wakeup, &wakes);
	collect_finished();
}

static void
on_overdue(struct timer *timer)
{
	pool.is_check_due = false;
	collect_finished();
	for (size_t wanted = threads_wanted(); wanted > 0; wanted--) {
		if (!wake_or_start_thread()) {
			timer_start(timer, RETRY_MS, on_overdue);
			return;
		}
	}
}

/*
 * Most calls take less time than waking a thread does. So all the work of one turn of the loop gets
 * one thread, which reports it all at once, and only what is still waiting a moment later gets
 * more.
 */
static void
dispatch(UNUSED struct task *task)
{
	size_t wanted = threads_wanted();

	if (wanted > 1 && !pool.is_check_due) {
		pool.is_check_due = true;
		timer_start(&pool.overdue, PATIENCE_MS, on_overdue);
	}
	if (wanted > 0 && !wake_or_start_thread() && !timer_is_running(&pool.overdue))
		timer_start(&pool.overdue, RETRY_MS, on_overdue);
}

void
workers_start(void)
{
	if (pool.started)
		return;
	pool.wakeup = eventfd(0, EFD_CLOEXEC);
	if (pool.wakeup < 0 || poller_open(&pool.wakeup_poller, pool.wakeup, on_wakeup) != 0)
		fatal("cannot create an event descriptor");
	poller_set(&pool.wakeup_poller, UV_READABLE);
	/* Only pending work keeps the loop running. */
	if (pool.pending == 0)
		uv_unref((uv_handle_t *)pool.wakeup_poller.handle);
	pool.started = true;
	task_schedule(&pool.dispatching, dispatch);
}

void
workers_hold(bool is_held)
{
	pthread_mutex_lock(&pool.lock);
	pool.lanes[WORK_LANE_CPU].is_held = pool.lanes[WORK_LANE_FILES].is_held = is_held;
	pthread_mutex_unlock(&pool.lock);
	task_schedule(&pool.dispatching, dispatch);
}

size_t
workers_pending(void)
{
	size_t pending = pool.pending;

	pthread_mutex_lock(&pool.lock);
	for (const struct lane *lane = pool.lanes; lane < pool.lanes + WORK_LANES; lane++)
		pending -= lane->is_held ? lane->queued : 0;
	pthread_mutex_unlock(&pool.lock);
	return pending;
}

static void
submit(struct work *work, struct work filled)
{
	require_loop();
	require(!work->is_pending);
	*work = filled;
	work->is_pending = true;
	pthread_mutex_lock(&pool.lock);
	list_append(&lane_of(work)->queue, &work->link);
	lane_of(work)->queued++;
	pthread_mutex_unlock(&pool.lock);

	pool.pending++;
	if (pool.started) {
		uv_ref((uv_handle_t *)pool.wakeup_poller.handle);
		task_schedule(&pool.dispatching, dispatch);
	}
}

void
work_submit_in(enum work_lane lane, struct work *work, work_fn *run, work_fn *done)
{
	require(lane != WORK_LANE_FILES);
	submit(work, (struct work){.run = run, .done = done, .lane = lane});
}

void
work_submit_file(
    struct work *work, const char *path, struct error *refusal, work_fn *run, work_fn *done)
{
	submit(work,
	    (struct work){.run = run,
		.done = done,
		.lane = WORK_LANE_FILES,
		.path = path,
		.refusal = refusal});
}

void
work_submit_host(struct work *work, work_fn *run, work_fn *done)
{
	work_submit_in(WORK_LANE_HOST, work, run, done);
}

struct closing {
	struct work work;
	int fd;
};

static void
run_close(struct work *work)
{
	close(container_of(work, struct closing, work)->fd);
}

static void
on_closed(struct work *work)
{
	free(container_of(work, struct closing, work));
}

void
worker_close(int fd)
{
	if (fd < 0)
		return;
	struct closing *closing = xcalloc(1, sizeof *closing);
	closing->fd = fd;
	work_submit_in(WORK_LANE_PIPES, &closing->work, run_close, on_closed);
}

static void
run_job(struct work *work)
{
	struct background_job *job = container_of(work, struct background_job, work);
	struct error error;

	if (job->run(buf_span(&job->running), &error) != 0)
		job->failure = memcpy(xmalloc(sizeof error), &error, sizeof error);
}

static void start_waiting(struct background_job *);

static void
on_job_done(struct work *work)
{
	struct background_job *job = container_of(work, struct background_job, work);
	struct buf request = buf_take(&job->running);
	struct error *failure = job->failure;

	job->failure = NULL;
	if (job->done != NULL)
		job->done(buf_span(&request), failure);
	buf_free(&request);
	free(failure);
	start_waiting(job);
}

static void
start_waiting(struct background_job *job)
{
	if (job->work.is_pending || !job->has_waiting)
		return;
	job->has_waiting = false;
	job->running = buf_take(&job->waiting);
	buf_text(&job->running);
	work_submit_in(job->lane, &job->work, run_job, on_job_done);
}

void
background_job_append(struct background_job *job, struct span more)
{
	buf_add(&job->waiting, more.data, more.len);
	job->has_waiting = true;
	start_waiting(job);
}

void
background_job_request(struct background_job *job, struct span request)
{
	background_job_cancel(job);
	background_job_append(job, request);
}

bool
background_job_cancel(struct background_job *job)
{
	bool had_waiting = job->has_waiting;

	buf_free(&job->waiting);
	job->has_waiting = false;
	return had_waiting;
}
