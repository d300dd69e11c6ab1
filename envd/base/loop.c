#include "base/loop.h"

#include <pthread.h>

#include "base/alloc.h"

/* While any timer runs, the clock is read at each beat. So a longer gap is a pause. */
#define BEAT_MS 1000
#define PAUSE_MS 3000

_Thread_local bool loop_is_another_thread;

static struct list tasks = LIST_INIT(tasks);
static uv_prepare_t before_sleep;
static uv_timer_t beat;
static size_t timers_running;

static struct {
	pthread_mutex_t lock;
	_Atomic bool is_beating;
	uint64_t read_at_ms, paused_ms;
} running_time = {.lock = PTHREAD_MUTEX_INITIALIZER};

uint64_t
clock_ms(void)
{
	pthread_mutex_lock(&running_time.lock);
	uint64_t now = uv_hrtime() / 1000000, gap = now - running_time.read_at_ms;

	if (running_time.is_beating && gap > PAUSE_MS)
		running_time.paused_ms += gap - BEAT_MS;
	running_time.read_at_ms = now;
	now -= running_time.paused_ms;
	pthread_mutex_unlock(&running_time.lock);
	return now;
}

static void
on_beat(uv_timer_t *handle)
{
	clock_ms();
	if (timers_running == 0) {
		running_time.is_beating = false;
		uv_timer_stop(handle);
	}
}

static void
start_beat(void)
{
	if (beat.loop == NULL) {
		uv_timer_init(uv_default_loop(), &beat);
		uv_unref((uv_handle_t *)&beat);
	}
	uv_timer_start(&beat, on_beat, BEAT_MS, BEAT_MS);
	running_time.is_beating = true;
}

static void
free_handle(uv_handle_t *handle)
{
	free(handle);
}

static void
on_timer(uv_timer_t *handle)
{
	struct timer *timer = handle->data;
	uint64_t now = clock_ms();

	/* libuv has counted a pause. */
	if (timer->due_ms > now + BEAT_MS) {
		uv_timer_start(handle, on_timer, timer->due_ms - now, 0);
		return;
	}
	timer_stop(timer);
	timer->fire(timer);
}

void
timer_start(struct timer *timer, uint64_t delay_ms, void (*fire)(struct timer *))
{
	require_loop();
	if (timer->handle == NULL) {
		timer->handle = xmalloc(sizeof *timer->handle);
		uv_timer_init(uv_default_loop(), timer->handle);
		timer->handle->data = timer;
		timers_running++;
	}
	timer->fire = fire;
	timer->due_ms = clock_ms() + delay_ms;
	if (!running_time.is_beating)
		start_beat();
	uv_timer_start(timer->handle, on_timer, delay_ms, 0);
}

void
timer_stop(struct timer *timer)
{
	require_loop();
	if (timer->handle == NULL)
		return;
	uv_close((uv_handle_t *)timer->handle, free_handle);
	timer->handle = NULL;
	timers_running--;
}

static void
run_tasks(uv_prepare_t *handle)
{
	for (struct list *link; (link = list_shift(&tasks)) != NULL;) {
		struct task *task = container_of(link, struct task, link);

		task->run(task);
	}
	uv_prepare_stop(handle);
}

void
task_schedule(struct task *task, void (*run)(struct task *))
{
	require_loop();
	task->run = run;
	if (list_is_linked(&task->link))
		return;
	if (before_sleep.loop == NULL)
		uv_prepare_init(uv_default_loop(), &before_sleep);
	uv_prepare_start(&before_sleep, run_tasks);
	list_append(&tasks, &task->link);
}

void
task_cancel(struct task *task)
{
	require_loop();
	list_remove(&task->link);
}

static void
on_poll(uv_poll_t *handle, int status, int events)
{
	struct poller *poller = handle->data;

	/* libuv stops the handle on an error; the owner finds the cause by reading or writing. */
	if (status < 0) {
		events = poller->events;
		uv_poll_start(handle, events, on_poll);
	}
	poller->ready(poller, events);
}

int
poller_open(struct poller *poller, int fd, void (*ready)(struct poller *, int))
{
	require_loop();
	uv_poll_t *handle = xmalloc(sizeof *handle);
	int status = uv_poll_init(uv_default_loop(), handle, fd);

	if (status != 0) {
		free(handle);
		errno = -status;
		return -1;
	}
	handle->data = poller;
	*poller = (struct poller){.handle = handle, .ready = ready};
	return 0;
}

void
poller_set(struct poller *poller, int events)
{
	require_loop();
	if (poller->handle == NULL || events == poller->events)
		return;
	poller->events = events;
	uv_poll_start(poller->handle, events, on_poll);
}

void
poller_close(struct poller *poller)
{
	require_loop();
	if (poller->handle != NULL)
		uv_close((uv_handle_t *)poller->handle, free_handle);
	*poller = (struct poller){0};
}
