#include "base/worker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"

#define RETRY_MS 100

/* A sleeping thread. The newest is woken first, so that the surplus stays idle and leaves. */
struct sleeper {
	struct list link;
	sem_t woken;
};

struct lane {
	struct list queue;
	size_t running, limit;
};

static struct {
	pthread_mutex_t lock;
	struct lane normal, urgent;
	struct list sleepers, finished;

	/* The loop's alone. */
	bool started;
	size_t pending;
	uv_async_t has_finished;
	struct timer retry;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .normal = {.queue = LIST_INIT(pool.normal.queue), .limit = WORKERS_MAX},
    .urgent = {.queue = LIST_INIT(pool.urgent.queue), .limit = WORKERS_URGENT_MAX},
    .sleepers = LIST_INIT(pool.sleepers),
    .finished = LIST_INIT(pool.finished),
};

static struct lane *
lane_of(const struct work *work)
{
	return work->urgent ? &pool.urgent : &pool.normal;
}

static bool
lane_is_ready(const struct lane *lane)
{
	return !list_is_empty(&lane->queue) && lane->running < lane->limit;
}

static struct work *
take_work(void)
{
	struct lane *lane = lane_is_ready(&pool.urgent) ? &pool.urgent : &pool.normal;

	if (!lane_is_ready(lane))
		return NULL;
	lane->running++;
	return container_of(list_shift(&lane->queue), struct work, link);
}

/* Called and returns without the lock. False if nobody wanted the thread in time. */
static bool
wait_to_be_woken(struct sleeper *self)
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

static void *
worker_main(void *unused)
{
	struct sleeper self = {0};
	struct work *work = NULL;

	(void)unused;
	sem_init(&self.woken, 0, 0);
	do {
		struct work *finished = work;

		/* Be listed as a sleeper before waking the loop, which may have more work at once.
		 */
		pthread_mutex_lock(&pool.lock);
		if (finished != NULL) {
			lane_of(finished)->running--;
			list_append(&pool.finished, &finished->link);
		}
		work = take_work();
		if (work == NULL)
			list_append(pool.sleepers.next, &self.link);
		pthread_mutex_unlock(&pool.lock);

		if (finished != NULL)
			uv_async_send(&pool.has_finished);
		if (work != NULL)
			work->run(work);
	} while (work != NULL || wait_to_be_woken(&self));
	sem_destroy(&self.woken);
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
	/* A trapping filter can name a refused call only if its signal is not blocked. */
	sigdelset(&all, SIGSYS);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int status = pthread_create(&thread, &attributes, worker_main, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return status == 0;
}

static void on_retry(struct timer *);

/* Finds one thread for the queues, if they need it. */
static void
summon(void)
{
	pthread_mutex_lock(&pool.lock);
	bool needed = lane_is_ready(&pool.urgent) || lane_is_ready(&pool.normal);
	struct list *sleeper = needed ? list_shift(&pool.sleepers) : NULL;
	pthread_mutex_unlock(&pool.lock);

	if (sleeper != NULL)
		sem_post(&container_of(sleeper, struct sleeper, link)->woken);
	else if (needed && !start_thread())
		timer_start(&pool.retry, RETRY_MS, on_retry);
}

/* Keeps summoning while work waits: after a fork bomb has used up the process ids, say. */
static void
on_retry(struct timer *timer)
{
	pthread_mutex_lock(&pool.lock);
	bool needed = lane_is_ready(&pool.urgent) || lane_is_ready(&pool.normal);
	pthread_mutex_unlock(&pool.lock);

	if (needed) {
		timer_start(timer, RETRY_MS, on_retry);
		summon();
	}
}

static void
on_finished(uv_async_t *handle)
{
	struct list finished = LIST_INIT(finished);
	struct list *link;

	pthread_mutex_lock(&pool.lock);
	while ((link = list_shift(&pool.finished)) != NULL)
		list_append(&finished, link);
	pthread_mutex_unlock(&pool.lock);

	while ((link = list_shift(&finished)) != NULL) {
		struct work *work = container_of(link, struct work, link);

		if (--pool.pending == 0)
			uv_unref((uv_handle_t *)handle);
		work->done(work);
	}
}

void
workers_start(void)
{
	if (pool.started)
		return;
	if (uv_async_init(uv_default_loop(), &pool.has_finished, on_finished) != 0)
		fatal("cannot create an event descriptor");
	pool.started = true;
	if (pool.pending == 0)
		uv_unref((uv_handle_t *)&pool.has_finished);
	else
		on_retry(&pool.retry);
}

size_t
workers_pending(void)
{
	return pool.pending;
}

static void
submit(struct work *work)
{
	pthread_mutex_lock(&pool.lock);
	list_append(&lane_of(work)->queue, &work->link);
	pthread_mutex_unlock(&pool.lock);

	pool.pending++;
	if (pool.started) {
		uv_ref((uv_handle_t *)&pool.has_finished);
		summon();
	}
}

void
work_submit(struct work *work, work_fn *run, work_fn *done)
{
	*work = (struct work){.run = run, .done = done};
	submit(work);
}

void
work_submit_urgent(struct work *work, work_fn *run, work_fn *done)
{
	*work = (struct work){.run = run, .done = done, .urgent = true};
	submit(work);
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
	struct closing *closing = xmalloc(sizeof *closing);
	closing->fd = fd;
	work_submit(&closing->work, run_close, on_closed);
}
