/*
 * POST /files/compose. The happy path: the request is parsed on the loop; one worker then checks
 * every source, joins them into the destination, and removes them.
 *
 * A failure before the destination is whole changes nothing. A source that cannot be removed after
 * that is only logged, since the client has what it asked for.
 */
#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/mount_limit.h"
#include "base/worker.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/file_writer.h"
#include "fsutil/write/name.h"
#include "sandbox/caller.h"
#include "transfer/transfer.h"
#include "transfer/upload_reply.h"

struct compose {
	struct work work;
	struct http_request *request;
	struct caller *caller;
	struct buf sources; /* as requested, each with its NUL */
	char *destination;
	struct file_writer *file;
	uint64_t size;
	struct exit_hold hold;
	struct error error, leftover;
};

typedef int source_fn(struct compose *, const char *path);

static int
each_source(struct compose *compose, source_fn *visit)
{
	int result = 0;

	for (struct span rest = buf_span(&compose->sources); result == 0 && rest.len > 0;) {
		const char *requested = span_cut(&rest, '\0').data;
		char *path = caller_resolve(compose->caller, requested, &compose->error);

		result = path != NULL && mount_limit_enter(path, &compose->error) == 0
		    ? visit(compose, path)
		    : -1;
		free(path);
	}
	return result;
}

static int
cannot_read(struct compose *compose, const char *path)
{
	if (errno == ENOENT || errno == ENOTDIR)
		return error_set(
		    &compose->error, ERROR_NOT_FOUND, "source '%s' does not exist", path);
	return error_sys(&compose->error, errno, "cannot read '%s'", path);
}

static int
check_source(struct compose *compose, const char *path)
{
	struct stat source, destination;

	if (stat(path, &source) != 0)
		return cannot_read(compose, path);
	if (!S_ISREG(source.st_mode))
		return error_set(&compose->error, ERROR_INVALID_ARGUMENT,
		    "source '%s' is not a regular file", path);
	if (stat(compose->destination, &destination) == 0 && destination.st_dev == source.st_dev &&
	    destination.st_ino == source.st_ino)
		return error_set(&compose->error, ERROR_INVALID_ARGUMENT,
		    "source '%s' is the same file as the destination", path);
	return 0;
}

static int
add_source(struct compose *compose, const char *path)
{
	/* Again, since a source swapped for the destination or for /dev/zero would never end. */
	if (check_source(compose, path) != 0)
		return -1;
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0)
		return cannot_read(compose, path);
	int result = file_writer_add_file(compose->file, fd, &compose->error);
	compose->size = file_writer_size(compose->file);
	close(fd);
	return result;
}

static int
remove_source(struct compose *compose, const char *path)
{
	if (name_unlink(AT_FDCWD, path) != 0 && errno != ENOENT)
		error_sys(&compose->leftover, errno, "cannot remove '%s'", path);
	return 0;
}

static void
run_compose(struct work *work)
{
	struct compose *compose = container_of(work, struct compose, work);
	const struct metadata none = {0};
	const struct file_writer_options options = {
	    .uid = compose->caller->user.uid, .gid = compose->caller->user.gid, .metadata = &none};
	bool has_metadata;

	if (each_source(compose, check_source) != 0 ||
	    mount_limit_enter(compose->destination, &compose->error) != 0)
		return;
	compose->file = file_writer_begin(compose->destination, &options, &compose->error);
	if (compose->file == NULL || each_source(compose, add_source) != 0)
		file_writer_abandon(compose->file);
	else if (file_writer_commit(compose->file, &has_metadata, &compose->error) == 0)
		each_source(compose, remove_source);
}

static void
finish(struct work *work)
{
	struct compose *compose = container_of(work, struct compose, work);

	if (compose->leftover.code != ERROR_NONE)
		log_failure(LOG_LEVEL_WARN, "envd", "A composed source was left behind",
		    &compose->leftover);
	transfer_log(compose->request,
	    &(struct transfer_record){compose->caller, compose->destination, .size = compose->size},
	    &compose->error);
	if (compose->error.code == ERROR_NONE)
		upload_reply_send_one(compose->request, compose->destination);
	else
		http_reply_failure(compose->request, &compose->error);
	exit_hold_release(&compose->hold);
	caller_free(compose->caller);
	buf_free(&compose->sources);
	free(compose->destination);
	free(compose);
}

static void
read_sources(struct json_reader *json, struct buf *sources)
{
	const char *path;

	sources->len = 0;
	json_enter_array(json);
	while (json_next_element(json) && (path = json_read_string(json)) != NULL)
		buf_add(sources, path, strlen(path) + 1);
}

static int
parse(struct compose *compose, struct buf *body, struct error *error)
{
	const char *key, *destination = NULL, *username = NULL;
	struct json_reader json;

	if (body->len == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "the body is empty: send JSON with source_paths and destination");
	json_reader_init(&json, body->data, body->len, error);
	json_enter_object(&json);
	while ((key = json_next_member(&json)) != NULL) {
		if (json_skip_null(&json))
			continue;
		if (strcasecmp(key, "source_paths") == 0)
			read_sources(&json, &compose->sources);
		else if (strcasecmp(key, "destination") == 0)
			destination = json_read_string(&json);
		else if (strcasecmp(key, "username") == 0)
			username = json_read_string(&json);
		else
			json_skip(&json);
	}
	if (json_finish(&json) != 0 || buf_check(&compose->sources, "source_paths", error) != 0)
		return -1;

	if (compose->sources.len == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "source_paths is missing or empty");
	if (destination == NULL || destination[0] == '\0')
		return error_set(error, ERROR_INVALID_ARGUMENT, "destination is missing or empty");
	if ((compose->caller = caller_new(username, error)) == NULL)
		return -1;
	compose->destination = caller_resolve(compose->caller, destination, error);
	return compose->destination != NULL ? 0 : -1;
}

static void
on_whole_body(void *request, struct buf *body)
{
	struct compose *compose = xcalloc(1, sizeof *compose);

	compose->request = request;
	compose->sources.max = HTTP_JSON_BODY_BYTES;
	if (parse(compose, body, &compose->error) == 0 &&
	    exit_hold_take(&compose->hold, NULL, &compose->error) == 0)
		work_submit(&compose->work, run_compose, finish);
	else
		finish(&compose->work);
}

static void
on_body_error(void *request, const struct error *error)
{
	transfer_log(request, &(struct transfer_record){0}, error);
	http_reply_failure(request, error);
}

void
transfer_serve_compose(struct http_request *request)
{
	static const struct http_events events = {
	    .on_whole_body = on_whole_body, .on_body_error = on_body_error};

	http_watch(request, &events, request);
	http_read_all(request, HTTP_JSON_BODY_BYTES);
}
