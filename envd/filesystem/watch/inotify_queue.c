/*
 * The kernel keeps one watch for each directory and descriptor, so queues that share a
 * descriptor share watches too, and a watch is removed along with its last subscription. Adding one
 * can hang on a dead mount, so it is done under no lock, and repeated if a removal may have crossed
 * it.
 */
#include "filesystem/watch/inotify_queue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/worker.h"

struct inotify_instance {
	struct list link;
	int fd;
	struct poller poller;
	struct list queues;
	size_t queue_count;

	/* Orders subscribing against removing a watch. The loop never takes it. */
	pthread_mutex_t change_lock;
	atomic_uint removals;
	/* Guards the table and its lists, and is never held across a system call. */
	pthread_mutex_t table_lock;
	struct table watches; /* from a watch descriptor to a list of subscriptions */
};

static struct list instances = LIST_INIT(instances);

static void
on_delivered(struct task *task)
{
	struct inotify_queue *inotify = container_of(task, struct inotify_queue, task);

	inotify->on_events(inotify);
}

static void
deliver(struct inotify_queue *inotify, const struct inotify_event *event, int wd)
{
	struct buf *events = &inotify->events;
	size_t size = sizeof *event + event->len;
	char *space = inotify->has_overflowed ? NULL : buf_reserve(events, size);

	task_schedule(&inotify->task, on_delivered);
	if (space == NULL) {
		inotify->has_overflowed = true;
		return;
	}
	memcpy(space, event, size);
	memcpy(space + offsetof(struct inotify_event, wd), &wd, sizeof wd);
	/* As the kernel does, drop a repeat of the last event. */
	if (events->len == inotify->last_event + size &&
	    memcmp(events->data + inotify->last_event, space, size) == 0)
		return;
	inotify->last_event = events->len;
	events->len += size;
}

static void
offer(const struct subscription *subscription, const struct inotify_event *event)
{
	if ((event->mask & subscription->mask) == 0)
		return;
	if (!subscription->is_ancestor)
		deliver(subscription->inotify, event, event->wd);
	else if (event->len == 0 ||
	    (subscription->name != NULL && strcmp(subscription->name, event->name) == 0))
		deliver(subscription->inotify, event, ANCESTOR_WD);
}

static void
dispatch(struct inotify_instance *instance, const struct inotify_event *event)
{
	struct list *subscriptions = table_get(&instance->watches, &event->wd, sizeof event->wd);

	if (event->mask & IN_Q_OVERFLOW) {
		list_each (link, &instance->queues) {
			struct inotify_queue *inotify =
			    container_of(link, struct inotify_queue, link);

			inotify->has_overflowed = true;
			task_schedule(&inotify->task, on_delivered);
		}
	} else if (subscriptions != NULL) {
		list_each (link, subscriptions)
			offer(container_of(link, struct subscription, link), event);
	}
}

static ssize_t
read_events(struct inotify_instance *instance)
{
	_Alignas(struct inotify_event) char block[32 * KIB];
	ssize_t got = read(instance->fd, block, sizeof block);

	pthread_mutex_lock(&instance->table_lock);
	for (ssize_t at = 0; at < got;) {
		const struct inotify_event *event = (const void *)(block + at);

		dispatch(instance, event);
		at += (ssize_t)(sizeof *event + event->len);
	}
	pthread_mutex_unlock(&instance->table_lock);
	return got;
}

static void
on_readable(struct poller *poller, UNUSED int events)
{
	read_events(container_of(poller, struct inotify_instance, poller));
}

/* Only what is there already, or a busy writer could keep the loop here for ever. */
static void
read_backlog(struct inotify_instance *instance)
{
	int backlog = 0;

	ioctl(instance->fd, FIONREAD, &backlog);
	for (ssize_t got; backlog > 0 && (got = read_events(instance)) > 0;)
		backlog -= (int)got;
}

static struct inotify_instance *
instance_new(void)
{
	int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (fd < 0)
		return NULL;
	struct inotify_instance *instance = xcalloc(1, sizeof *instance);
	if (descriptor_is_in_reserve(fd) || poller_open(&instance->poller, fd, on_readable) != 0) {
		free(instance);
		close(fd);
		errno = EMFILE;
		return NULL;
	}
	poller_set(&instance->poller, UV_READABLE);
	instance->fd = fd;
	list_init(&instance->queues);
	pthread_mutex_init(&instance->change_lock, NULL);
	pthread_mutex_init(&instance->table_lock, NULL);
	list_append(&instances, &instance->link);
	return instance;
}

static void
instance_free(struct inotify_instance *instance)
{
	list_remove(&instance->link);
	poller_close(&instance->poller);
	/* The kernel takes milliseconds over it. */
	worker_close(instance->fd);
	pthread_mutex_destroy(&instance->change_lock);
	pthread_mutex_destroy(&instance->table_lock);
	free(instance);
}

static struct inotify_instance *
instance_choose(void)
{
	struct inotify_instance *quietest = NULL, *fresh;
	size_t count = 0;

	list_each (link, &instances) {
		struct inotify_instance *instance =
		    container_of(link, struct inotify_instance, link);

		if (quietest == NULL || instance->queue_count < quietest->queue_count)
			quietest = instance;
		count++;
	}
	if (count < WATCH_DESCRIPTORS_MAX && (fresh = instance_new()) != NULL)
		return fresh;
	/* What happened before the new queue opened must not reach it. */
	if (quietest != NULL)
		read_backlog(quietest);
	return quietest;
}

int
inotify_queue_open(
    struct inotify_queue *inotify, void (*on_events)(struct inotify_queue *), struct error *error)
{
	struct inotify_instance *instance = instance_choose();

	if (instance == NULL)
		return error_sys(error, errno, "cannot open an inotify descriptor");
	*inotify = (struct inotify_queue){
	    .events.max = WATCH_QUEUE_BYTES, .instance = instance, .on_events = on_events};
	list_append(&instance->queues, &inotify->link);
	instance->queue_count++;
	return 0;
}

void
inotify_queue_collect(struct inotify_queue *inotify)
{
	if (inotify->instance != NULL)
		read_backlog(inotify->instance);
}

void
inotify_queue_close(struct inotify_queue *inotify)
{
	if (inotify->instance == NULL)
		return;
	task_cancel(&inotify->task);
	buf_free(&inotify->events);
	list_remove(&inotify->link);
	if (--inotify->instance->queue_count == 0)
		instance_free(inotify->instance);
	inotify->instance = NULL;
}

/* Returns how many watches had been removed by the time the subscription was in force. */
static unsigned
enlist(struct inotify_queue *inotify, struct subscription *subscription, int wd)
{
	struct inotify_instance *instance = inotify->instance;

	subscription->inotify = inotify;
	subscription->wd = wd;
	if (!subscription->is_ancestor)
		table_put(&inotify->subscriptions, &wd, sizeof wd, subscription);

	pthread_mutex_lock(&instance->change_lock);
	pthread_mutex_lock(&instance->table_lock);
	struct list *subscriptions = table_get(&instance->watches, &wd, sizeof wd);
	if (subscriptions == NULL) {
		subscriptions = xmalloc(sizeof *subscriptions);
		list_init(subscriptions);
		table_put(&instance->watches, &wd, sizeof wd, subscriptions);
	}
	list_append(subscriptions, &subscription->link);
	pthread_mutex_unlock(&instance->table_lock);
	unsigned removals = instance->removals;
	pthread_mutex_unlock(&instance->change_lock);
	return removals;
}

struct subscription *
inotify_queue_subscribe(
    struct inotify_queue *inotify, const char *path, struct subscription *subscription)
{
	struct inotify_instance *instance = inotify->instance;
	uint32_t flags = subscription->mask | IN_MASK_ADD | IN_ONLYDIR | IN_EXCL_UNLINK;

	for (;;) {
		unsigned removals = instance->removals;
		int wd = inotify_add_watch(instance->fd, path, flags);

		if (wd < 0)
			return NULL;
		struct subscription *known =
		    subscription->is_ancestor ? NULL : inotify_queue_find(inotify, wd);
		if (known != NULL)
			return known;
		if (enlist(inotify, subscription, wd) == removals ||
		    inotify_add_watch(instance->fd, path, flags) == wd)
			return subscription;
		inotify_queue_unsubscribe(subscription);
	}
}

void
inotify_queue_unsubscribe(struct subscription *subscription)
{
	struct inotify_instance *instance = subscription->inotify->instance;
	int wd = subscription->wd;

	if (!subscription->is_ancestor)
		table_remove(&subscription->inotify->subscriptions, &wd, sizeof wd);

	pthread_mutex_lock(&instance->change_lock);
	pthread_mutex_lock(&instance->table_lock);
	list_remove(&subscription->link);
	bool was_last = list_is_empty(table_get(&instance->watches, &wd, sizeof wd));
	if (was_last)
		free(table_remove(&instance->watches, &wd, sizeof wd));
	pthread_mutex_unlock(&instance->table_lock);
	if (was_last) {
		inotify_rm_watch(instance->fd, wd);
		instance->removals++;
	}
	pthread_mutex_unlock(&instance->change_lock);
}

struct subscription *
inotify_queue_find(const struct inotify_queue *inotify, int wd)
{
	return table_get(&inotify->subscriptions, &wd, sizeof wd);
}

int
inotify_queue_explain(int errnum, const char *path, struct error *error)
{
	if (errnum == ENOSPC)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "cannot watch '%s': the limit fs.inotify.max_user_watches has been reached",
		    path);
	return error_sys(error, errnum, "cannot watch '%s'", path);
}
