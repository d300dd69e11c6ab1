/*
 * The kernel keeps one watch for each directory and descriptor, so mailboxes that share a
 * descriptor share watches too, and a watch is removed along with its last subscription. Adding one
 * can hang on a dead mount, so it is done under no lock, and repeated if a removal may have crossed
 * it.
 */
#include "filesystem/watch/inotify_queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/descriptors.h"
#include "base/limits.h"
#include "base/worker.h"

struct notifier {
	struct list link;
	int fd;
	struct poller poller;
	struct list mailboxes;
	size_t mailbox_count;

	/* Orders subscribing against removing a watch. The loop never takes it. */
	pthread_mutex_t change_lock;
	atomic_uint removals;
	/* Guards the table and its lists, and is never held across a system call. */
	pthread_mutex_t table_lock;
	struct table watches; /* from a watch descriptor to a list of subscriptions */
};

static struct list notifiers = LIST_INIT(notifiers);

static void
on_delivered(struct task *task)
{
	struct mailbox *mailbox = container_of(task, struct mailbox, task);

	mailbox->on_events(mailbox);
}

static void
deliver(struct mailbox *mailbox, const struct inotify_event *event, int wd)
{
	struct buf *events = &mailbox->events;
	size_t size = sizeof *event + event->len;
	char *space = mailbox->has_overflowed ? NULL : buf_reserve(events, size);

	task_schedule(&mailbox->task, on_delivered);
	if (space == NULL) {
		mailbox->has_overflowed = true;
		return;
	}
	memcpy(space, event, size);
	memcpy(space + offsetof(struct inotify_event, wd), &wd, sizeof wd);
	/* As the kernel does, drop a repeat of the last event. */
	if (events->len == mailbox->last_event + size &&
	    memcmp(events->data + mailbox->last_event, space, size) == 0)
		return;
	mailbox->last_event = events->len;
	events->len += size;
}

static void
offer(const struct subscription *subscription, const struct inotify_event *event)
{
	if ((event->mask & subscription->mask) == 0)
		return;
	if (!subscription->is_lookout)
		deliver(subscription->mailbox, event, event->wd);
	else if (event->len == 0 ||
	    (subscription->name != NULL && strcmp(subscription->name, event->name) == 0))
		deliver(subscription->mailbox, event, NOTIFIER_LOOKOUT);
}

static void
dispatch(struct notifier *notifier, const struct inotify_event *event)
{
	struct list *subscriptions = table_get(&notifier->watches, &event->wd, sizeof event->wd);

	if (event->mask & IN_Q_OVERFLOW) {
		list_each (link, &notifier->mailboxes) {
			struct mailbox *mailbox = container_of(link, struct mailbox, link);

			mailbox->has_overflowed = true;
			task_schedule(&mailbox->task, on_delivered);
		}
	} else if (subscriptions != NULL) {
		list_each (link, subscriptions)
			offer(container_of(link, struct subscription, link), event);
	}
}

static ssize_t
read_events(struct notifier *notifier)
{
	_Alignas(struct inotify_event) char block[32 * KIB];
	ssize_t got = read(notifier->fd, block, sizeof block);

	pthread_mutex_lock(&notifier->table_lock);
	for (ssize_t at = 0; at < got;) {
		const struct inotify_event *event = (const void *)(block + at);

		dispatch(notifier, event);
		at += (ssize_t)(sizeof *event + event->len);
	}
	pthread_mutex_unlock(&notifier->table_lock);
	return got;
}

static void
on_readable(struct poller *poller, int events)
{
	(void)events;
	read_events(container_of(poller, struct notifier, poller));
}

/* Only what is there already, or a busy writer could keep the loop here for ever. */
static void
read_backlog(struct notifier *notifier)
{
	int backlog = 0;

	ioctl(notifier->fd, FIONREAD, &backlog);
	for (ssize_t got; backlog > 0 && (got = read_events(notifier)) > 0;)
		backlog -= (int)got;
}

static struct notifier *
notifier_new(void)
{
	int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (fd < 0)
		return NULL;
	struct notifier *notifier = xcalloc(1, sizeof *notifier);
	if (descriptor_is_in_reserve(fd) || poller_open(&notifier->poller, fd, on_readable) != 0) {
		free(notifier);
		close(fd);
		errno = EMFILE;
		return NULL;
	}
	poller_set(&notifier->poller, UV_READABLE);
	notifier->fd = fd;
	list_init(&notifier->mailboxes);
	pthread_mutex_init(&notifier->change_lock, NULL);
	pthread_mutex_init(&notifier->table_lock, NULL);
	list_append(&notifiers, &notifier->link);
	return notifier;
}

static void
notifier_free(struct notifier *notifier)
{
	list_remove(&notifier->link);
	poller_close(&notifier->poller);
	/* The kernel takes milliseconds over it. */
	worker_close(notifier->fd);
	pthread_mutex_destroy(&notifier->change_lock);
	pthread_mutex_destroy(&notifier->table_lock);
	free(notifier);
}

static struct notifier *
notifier_choose(void)
{
	struct notifier *quietest = NULL, *fresh;
	size_t count = 0;

	list_each (link, &notifiers) {
		struct notifier *notifier = container_of(link, struct notifier, link);

		if (quietest == NULL || notifier->mailbox_count < quietest->mailbox_count)
			quietest = notifier;
		count++;
	}
	if (count < WATCH_DESCRIPTORS_MAX && (fresh = notifier_new()) != NULL)
		return fresh;
	/* What happened before the new mailbox opened must not reach it. */
	if (quietest != NULL)
		read_backlog(quietest);
	return quietest;
}

int
mailbox_open(struct mailbox *mailbox, void (*on_events)(struct mailbox *), struct error *error)
{
	struct notifier *notifier = notifier_choose();

	if (notifier == NULL)
		return error_sys(error, errno, "cannot open an inotify descriptor");
	*mailbox = (struct mailbox){
	    .events.max = WATCH_QUEUE_BYTES, .notifier = notifier, .on_events = on_events};
	list_append(&notifier->mailboxes, &mailbox->link);
	notifier->mailbox_count++;
	return 0;
}

void
mailbox_collect(struct mailbox *mailbox)
{
	if (mailbox->notifier != NULL)
		read_backlog(mailbox->notifier);
}

void
mailbox_close(struct mailbox *mailbox)
{
	if (mailbox->notifier == NULL)
		return;
	task_cancel(&mailbox->task);
	buf_free(&mailbox->events);
	list_remove(&mailbox->link);
	if (--mailbox->notifier->mailbox_count == 0)
		notifier_free(mailbox->notifier);
	mailbox->notifier = NULL;
}

/* Returns how many watches had been removed by the time the subscription was in force. */
static unsigned
enlist(struct mailbox *mailbox, struct subscription *subscription, int wd)
{
	struct notifier *notifier = mailbox->notifier;

	subscription->mailbox = mailbox;
	subscription->wd = wd;
	if (!subscription->is_lookout)
		table_put(&mailbox->subscriptions, &wd, sizeof wd, subscription);

	pthread_mutex_lock(&notifier->change_lock);
	pthread_mutex_lock(&notifier->table_lock);
	struct list *subscriptions = table_get(&notifier->watches, &wd, sizeof wd);
	if (subscriptions == NULL) {
		subscriptions = xmalloc(sizeof *subscriptions);
		list_init(subscriptions);
		table_put(&notifier->watches, &wd, sizeof wd, subscriptions);
	}
	list_append(subscriptions, &subscription->link);
	pthread_mutex_unlock(&notifier->table_lock);
	unsigned removals = notifier->removals;
	pthread_mutex_unlock(&notifier->change_lock);
	return removals;
}

struct subscription *
mailbox_subscribe(struct mailbox *mailbox, const char *path, struct subscription *subscription)
{
	struct notifier *notifier = mailbox->notifier;
	uint32_t flags = subscription->mask | IN_MASK_ADD | IN_ONLYDIR | IN_EXCL_UNLINK;

	for (;;) {
		unsigned removals = notifier->removals;
		int wd = inotify_add_watch(notifier->fd, path, flags);

		if (wd < 0)
			return NULL;
		struct subscription *known =
		    subscription->is_lookout ? NULL : mailbox_find(mailbox, wd);
		if (known != NULL)
			return known;
		if (enlist(mailbox, subscription, wd) == removals ||
		    inotify_add_watch(notifier->fd, path, flags) == wd)
			return subscription;
		mailbox_unsubscribe(subscription);
	}
}

void
mailbox_unsubscribe(struct subscription *subscription)
{
	struct notifier *notifier = subscription->mailbox->notifier;
	int wd = subscription->wd;

	if (!subscription->is_lookout)
		table_remove(&subscription->mailbox->subscriptions, &wd, sizeof wd);

	pthread_mutex_lock(&notifier->change_lock);
	pthread_mutex_lock(&notifier->table_lock);
	list_remove(&subscription->link);
	bool was_last = list_is_empty(table_get(&notifier->watches, &wd, sizeof wd));
	if (was_last)
		free(table_remove(&notifier->watches, &wd, sizeof wd));
	pthread_mutex_unlock(&notifier->table_lock);
	if (was_last) {
		inotify_rm_watch(notifier->fd, wd);
		notifier->removals++;
	}
	pthread_mutex_unlock(&notifier->change_lock);
}

struct subscription *
mailbox_find(const struct mailbox *mailbox, int wd)
{
	return table_get(&mailbox->subscriptions, &wd, sizeof wd);
}

int
notifier_fail(int errnum, const char *path, struct error *error)
{
	if (errnum == ENOSPC)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "cannot watch '%s': the limit fs.inotify.max_user_watches has been reached",
		    path);
	return error_sys(error, errnum, "cannot watch '%s'", path);
}
