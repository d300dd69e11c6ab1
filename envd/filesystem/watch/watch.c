/*
 * The inotify queue is emptied one batch at a time. A batch is handled on the loop, for the sake of
 * latency, up to the first event that needs the filesystem; the rest goes to a worker, and later
 * events wait in that queue. So events stay in order, and a dead mount holds up only its own
 * watch.
 *
 * While a worker has the watch, the translator, its output and `job` are that worker's alone.
 */
#include "filesystem/watch/watch.h"

#include "base/budget.h"
#include "base/limits.h"
#include "base/worker.h"
#include "filesystem/watch/translator.h"

struct watch {
	struct watch_options options;
	enum watch_state state;
	struct error error;
	struct event_queue queue;
	struct inotify_queue inotify;
	struct translator *translator;
	uint64_t batches_begun, batches_done;
	bool is_paused;
	size_t charge;

	/* While the queue counts against the budget, which may ask for it back. */
	struct list offer;
	size_t offered;
	uint64_t unread_since_ms;

	void (*on_change)(void *context);
	void *context;
	struct task notice;

	struct work work;
	struct translator_output output;
	struct {
		struct buf batch;
		size_t at;
		int result; /* as from translator_handle */
		struct error error;
	} job;
};

/* The one that has gone unread for longest comes first. */
static struct list offers = LIST_INIT(offers);

static void advance(struct watch *);
static void drop_unread_queues(void);

static bool
is_final(const struct watch *watch)
{
	return watch->state != WATCH_STARTING && watch->state != WATCH_RUNNING;
}

static void
on_notice(struct task *task)
{
	struct watch *watch = container_of(task, struct watch, notice);

	watch->on_change(watch->context);
}

static void
notify_owner(struct watch *watch)
{
	if (!watch->output.is_abandoned && watch->on_change != NULL)
		task_schedule(&watch->notice, on_notice);
}

/* The first final state stands. */
static void
set_state(struct watch *watch, enum watch_state state, const struct error *error)
{
	if (is_final(watch))
		return;
	watch->state = state;
	if (error != NULL)
		watch->error = *error;
	notify_owner(watch);
}

/* A loss outranks a clean end. */
static void
fail_for_loss(struct watch *watch, const struct error *error)
{
	watch->state = WATCH_RUNNING;
	set_state(watch, WATCH_FAILED, error);
}

/* After each change of the queue. One that has shrunk has a reader. */
static void
update_offer(struct watch *watch)
{
	size_t charge = event_queue_charge(&watch->queue);

	if (charge == watch->offered)
		return;
	if (charge < watch->offered || watch->offered == 0) {
		watch->unread_since_ms = clock_ms();
		list_remove(&watch->offer);
		if (charge > 0)
			list_append(&offers, &watch->offer);
	}
	budget_offer((ssize_t)charge - (ssize_t)watch->offered, drop_unread_queues);
	watch->offered = charge;
}

/* A queue that was read lately goes only when dropping kept output would not be enough. */
static void
drop_unread_queues(void)
{
	struct error error;

	while (budget_excess() > 0 && !list_is_empty(&offers)) {
		struct watch *watch = container_of(offers.next, struct watch, offer);

		if (clock_ms() - watch->unread_since_ms < WATCH_UNREAD_MS && !budget_is_overdrawn())
			return;
		error_set(&error, ERROR_RESOURCE_EXHAUSTED,
		    "events were lost: they had not been collected when memory ran short");
		event_queue_free(&watch->queue);
		update_offer(watch);
		fail_for_loss(watch, &error);
		advance(watch);
	}
}

/* Returns false if it stopped short at an event that may block. */
static bool
handle_batch(struct watch *watch, bool may_block)
{
	const struct buf *batch = &watch->job.batch;

	while (watch->job.result == 0 && watch->job.at < batch->len &&
	    !watch->output.is_abandoned && !translator_is_paused(watch->translator)) {
		const struct inotify_event *event = (const void *)(batch->data + watch->job.at);

		if (!may_block && translator_may_block(watch->translator, event))
			return false;
		watch->job.result = translator_handle(watch->translator, event, &watch->job.error);
		watch->job.at += sizeof *event + event->len;
	}
	return true;
}

static void
publish_events(struct watch *watch)
{
	struct error error;

	if (is_final(watch) || watch->output.is_abandoned)
		event_queue_free(&watch->output.events);
	else if (event_queue_append(&watch->queue, &watch->output.events, &error) != 0)
		set_state(watch, WATCH_FAILED, &error);
	update_offer(watch);
	notify_owner(watch);
}

static void
finish_batch(struct watch *watch)
{
	publish_events(watch);
	if (watch->job.result > 0)
		set_state(watch, WATCH_ENDED, NULL);
	else if (watch->job.result < 0)
		set_state(watch, WATCH_FAILED, &watch->job.error);
	buf_free(&watch->job.batch);
	watch->job.at = 0;
	watch->batches_done++;
}

static void
run_batch(struct work *work)
{
	struct watch *watch = container_of(work, struct watch, work);

	if (translator_is_paused(watch->translator))
		watch->job.result = translator_resume(watch->translator, &watch->job.error);
	handle_batch(watch, true);
	translator_tidy(watch->translator);
}

static void
on_batch_done(struct work *work)
{
	struct watch *watch = container_of(work, struct watch, work);

	watch->is_paused = translator_is_paused(watch->translator);
	if (watch->is_paused)
		publish_events(watch);
	else
		finish_batch(watch);
	watch_resume(watch);
	advance(watch);
}

static void
submit_batch(struct watch *watch)
{
	watch->output.queued = watch->queue.weight;
	work_submit_in(WORK_LANE_WATCHES, &watch->work, run_batch, on_batch_done);
}

static void
begin_batch(struct watch *watch)
{
	watch->job.batch = buf_take(&watch->inotify.events);
	watch->batches_begun++;
	if (handle_batch(watch, false)) {
		finish_batch(watch);
	} else {
		publish_events(watch);
		submit_batch(watch);
	}
}

static void
run_close(struct work *work)
{
	struct watch *watch = container_of(work, struct watch, work);

	translator_close(watch->translator);
	watch->translator = NULL;
	buf_free(&watch->job.batch);
}

static void
on_closed(struct work *work)
{
	advance(container_of(work, struct watch, work));
}

/* Takes whatever step is next. The last, for an abandoned watch, frees it. */
static void
advance(struct watch *watch)
{
	struct error error;

	if (!watch->work.is_pending && !is_final(watch) && !watch->is_paused &&
	    watch->inotify.events.len > 0)
		begin_batch(watch);
	if (watch->work.is_pending)
		return;
	if (watch->inotify.has_overflowed && !is_final(watch)) {
		error_set(&error, ERROR_RESOURCE_EXHAUSTED,
		    "events were lost: changes under '%s' overflowed the inotify queue",
		    watch->options.path);
		set_state(watch, WATCH_FAILED, &error);
	}
	if (!is_final(watch))
		return;
	if (watch->translator != NULL) {
		work_submit_in(WORK_LANE_WATCHES, &watch->work, run_close, on_closed);
		return;
	}
	inotify_queue_close(&watch->inotify);
	if (watch->output.is_abandoned) {
		budget_give(watch->charge);
		free((char *)watch->options.path);
		free(watch);
	}
}

static void
on_inotify_events(struct inotify_queue *inotify)
{
	advance(container_of(inotify, struct watch, inotify));
}

static void
run_open(struct work *work)
{
	struct watch *watch = container_of(work, struct watch, work);

	watch->translator =
	    translator_open(&watch->inotify, &watch->options, &watch->output, &watch->job.error);
}

static void
on_opened(struct work *work)
{
	struct watch *watch = container_of(work, struct watch, work);

	if (watch->translator != NULL)
		set_state(watch, WATCH_RUNNING, NULL);
	else
		set_state(watch, WATCH_REFUSED, &watch->job.error);
	watch->batches_done++;
	advance(watch);
}

static int
prepare(struct watch *watch, struct error *error)
{
	size_t charge = sizeof *watch + strlen(watch->options.path) + WATCH_EXEMPT_BYTES;

	if (!budget_take(charge))
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "cannot watch '%s': all requests and queues together are limited to %zu bytes",
		    watch->options.path, budget_total());
	watch->charge = charge;
	return inotify_queue_open(&watch->inotify, on_inotify_events, error);
}

struct watch *
watch_start(const struct caller *caller, const struct watch_options *options,
    void (*on_change)(void *), void *context)
{
	struct watch *watch = xmalloc(sizeof *watch);
	struct error error;

	*watch = (struct watch){*options, .on_change = on_change, .context = context};
	watch->options.path = caller_resolve(caller, options->path, &error);
	if (watch->options.path == NULL || prepare(watch, &error) != 0) {
		set_state(watch, WATCH_REFUSED, &error);
		return watch;
	}
	/* The first scan counts as a batch, so that a mark waits for it. */
	watch->batches_begun++;
	work_submit_file(&watch->work, watch->options.path, &watch->job.error, run_open, on_opened);
	return watch;
}

struct watch *
watch_finished(const struct watch_options *options, const struct error *failure)
{
	struct watch *watch = xcalloc(1, sizeof *watch);

	watch->options = *options;
	watch->options.path = xstrdup(options->path);
	set_state(watch, failure != NULL ? WATCH_FAILED : WATCH_ENDED, failure);
	return watch;
}

void
watch_free(struct watch *watch)
{
	watch->output.is_abandoned = true;
	task_cancel(&watch->notice);
	event_queue_free(&watch->queue);
	update_offer(watch);
	set_state(watch, WATCH_ENDED, NULL);
	advance(watch);
}

const struct watch_options *
watch_options(const struct watch *watch)
{
	return &watch->options;
}

enum watch_state
watch_state(const struct watch *watch)
{
	return watch->state;
}

const struct error *
watch_error(const struct watch *watch)
{
	return watch->state == WATCH_FAILED || watch->state == WATCH_REFUSED ? &watch->error : NULL;
}

struct event_queue *
watch_queue(struct watch *watch)
{
	return &watch->queue;
}

struct event_queue
watch_take_events(struct watch *watch)
{
	struct event_queue events = event_queue_take(&watch->queue);

	update_offer(watch);
	return events;
}

bool
watch_is_paused(const struct watch *watch)
{
	return watch->is_paused && !is_final(watch);
}

void
watch_resume(struct watch *watch)
{
	update_offer(watch);
	if (watch_is_paused(watch) && watch->queue.count == 0) {
		watch->is_paused = false;
		submit_batch(watch);
	}
}

void
watch_put_back(struct watch *watch, struct event_queue *events)
{
	struct error error;

	if (event_queue_append(events, &watch->queue, &error) != 0)
		fail_for_loss(watch, &error);
	watch->queue = event_queue_take(events);
	update_offer(watch);
	notify_owner(watch);
	advance(watch);
}

uint64_t
watch_mark(struct watch *watch)
{
	inotify_queue_collect(&watch->inotify);
	uint64_t mark = watch->batches_begun + (watch->inotify.events.len > 0);
	advance(watch);
	return mark;
}

bool
watch_has_reached(const struct watch *watch, uint64_t mark)
{
	return is_final(watch) || watch->batches_done >= mark;
}
