#include "host/freeze/fsfreeze.h"

#include <linux/fs.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/async_lock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/worker.h"

struct action {
	const char *verb;
	unsigned long command;
	int already_so; /* the errno that means there was nothing to do */
};

struct request {
	struct http_request *http;
	const struct action *action;
	struct async_lock_waiter waiter;
	struct work work;
	int errnum;
};

static struct async_lock lock = ASYNC_LOCK_INIT(lock);

static void
run(struct work *work)
{
	struct request *request = container_of(work, struct request, work);
	int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* musl's ioctl takes an int, which these commands do not fit. */
	if (fd < 0 ||
	    (syscall(SYS_ioctl, fd, request->action->command, 0) != 0 &&
		errno != request->action->already_so))
		request->errnum = errno;
	fd_close(&fd);
}

static void
on_done(struct work *work)
{
	struct request *request = container_of(work, struct request, work);
	struct error error;

	async_lock_release(&lock);
	if (request->errnum != 0) {
		error_sys(&error, request->errnum, "cannot %s the root filesystem",
		    request->action->verb);
		log_message(LOG_LEVEL_ERROR, "envd", "%s", error.message);
		http_reply_error(request->http, 500, "%s", error.message);
	} else {
		http_reply_done(request->http);
	}
	free(request);
}

/* Urgent, because every ordinary worker may be stuck on the frozen root. */
static void
begin(struct async_lock_waiter *waiter)
{
	work_submit_host(&container_of(waiter, struct request, waiter)->work, run, on_done);
}

static struct request *
enqueue(struct http_request *http, const struct action *action)
{
	struct request *request = xcalloc(1, sizeof *request);

	request->http = http;
	request->action = action;
	async_lock_acquire(&lock, &request->waiter, begin);
	return request;
}

static void
on_leave(void *context)
{
	struct request *request = context;

	if (async_lock_cancel(&request->waiter)) {
		http_reply_error(request->http, 503, "the caller left before the freeze began");
		free(request);
	}
}

void
fsfreeze_serve_freeze(struct http_request *http)
{
	static const struct action freeze = {"freeze", FIFREEZE, EBUSY};
	static const struct http_events events = {.on_leave = on_leave};

	http_watch(http, &events, enqueue(http, &freeze));
}

void
fsfreeze_serve_thaw(struct http_request *http)
{
	static const struct action thaw = {"thaw", FITHAW, EINVAL};

	enqueue(http, &thaw);
}
