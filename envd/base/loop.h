/*
 * Ways to be called back by the one loop, libuv's default. Each struct goes inside its owner and
 * is ready when zeroed. Once it is stopped it never fires, so its owner can be freed at once,
 * even from the callback: there is no close callback to wait for.
 */
#pragma once

#include <uv.h>

#include "base/fatal.h"
#include "base/list.h"

/* Every other thread sets this when it starts. */
extern _Thread_local bool loop_is_another_thread;
#define require_loop() require(!loop_is_another_thread)

/*
 * Monotonic time, read afresh; from any thread. Like the timers, it leaves out a pause of more than
 * a few seconds, which the kernel's clock may count when a snapshot is restored.
 */
uint64_t clock_ms(void);

/* Fires once. */
struct timer {
	uv_timer_t *handle;
	uint64_t due_ms;
	void (*fire)(struct timer *);
};

/* Starting a running timer moves it. */
void timer_start(struct timer *, uint64_t delay_ms, void (*fire)(struct timer *));
void timer_stop(struct timer *);

static inline bool
timer_is_running(const struct timer *timer)
{
	return timer->handle != NULL;
}

/* Runs once, after the current callback has returned and before the loop sleeps. */
struct task {
	struct list link;
	void (*run)(struct task *);
};

/* Scheduling a task that is already waiting keeps its place. */
void task_schedule(struct task *, void (*run)(struct task *));
void task_cancel(struct task *);

/* Fires for as long as a descriptor is ready. An error or hang-up counts as ready. */
struct poller {
	uv_poll_t *handle;
	int events;
	void (*ready)(struct poller *, int events);
};

/* Makes the descriptor non-blocking. Returns -1, with errno, if it cannot be polled. */
int poller_open(struct poller *, int fd, void (*ready)(struct poller *, int events));
/* Waits for any of UV_READABLE, UV_WRITABLE and UV_DISCONNECT. Costs nothing when unchanged. */
void poller_set(struct poller *, int events);
/* Call this before closing the descriptor, which stays the caller's. May be repeated. */
void poller_close(struct poller *);
