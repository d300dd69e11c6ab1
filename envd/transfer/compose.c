/*
 * POST /files/compose. The happy path: the request is parsed on the loop; one worker then checks
 * every source, joins them into the destination, and removes them.
 *
 * A failure before the destination is whole changes nothing. After that the client has what it
 * asked for, so a source that cannot be removed, or has changed since it was read, is only counted
 * in the reply and logged.
 */
#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/mount_limit.h"
#include "base/timestamp.h"
#include "base/worker.h"
#include "fsutil/entry.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/file_table.h"
#include "fsutil/write/file_writer.h"
#include "transfer/transfer.h"
#include "transfer/transfer_log.h"
#include "transfer/upload_reply.h"

struct compose {
	struct work work;
	struct http_request *request;
	struct caller *caller;
	struct buf sources; /* as requested, each with its NUL */
	struct buf stamps;  /* a uint64_t for each, as it was when it was read */
	char *destination;
	struct file_writer *file;
	uint64_t size;
	size_t left_behind;
	struct exit_hold hold;
	struct error error, leftover;
};

typedef int source_fn(struct compose *, const char *path, uint64_t *stamp, struct error *);

/* Stops at the first failure, unless there is somewhere to count them. */
static int
each_source(struct compose *compose, source_fn *visit, size_t *failures, struct error *error)
{
	uint64_t *stamp = (void *)compose->stamps.data;

	for (struct span rest = buf_span(&compose->sources); rest.len > 0; stamp++) {
		char *path = caller_resolve(compose->caller, span_cut(&rest, '\0').data, error);
		bool has_failed = path == NULL || mount_limit_enter(path, error) != 0 ||
		    visit(compose, path, stamp, error) != 0;

		free(path);
		if (has_failed && failures == NULL)
			return -1;
		if (has_failed)
			++*failures;
	}
	return 0;
}

/* Not from the change time, which the removal of another link moves. */
static uint64_t
stamp_of(const struct stat *status)
{
	return timestamp_ns(status->st_mtim) ^ (uint64_t)status->st_size << 32;
}

static int
check_status(
    const struct compose *compose, const char *path, const struct stat *source, struct error *error)
{
	struct stat destination;

	if (!S_ISREG(source->st_mode))
		return error_set(
		    error, ERROR_INVALID_ARGUMENT, "source '%s' is not a regular file", path);
	if (stat(compose->destination, &destination) != 0)
		return 0;
	if (file_is_same(source, &destination))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "source '%s' is the same file as the destination", path);
	if (S_ISFIFO(destination.st_mode))
		return error_set(error, ERROR_INVALID_ARGUMENT, "destination '%s' is a pipe",
		    compose->destination);
	return 0;
}

static int
check_source(struct compose *compose, const char *path, UNUSED uint64_t *stamp, struct error *error)
{
	struct stat status;

	return stat(path, &status) != 0 ? entry_explain(errno, path, error)
					: check_status(compose, path, &status, error);
}

/* No lock is held while another is taken, so two calls that name each other's files cannot hang. */
static int
add_source(struct compose *compose, const char *path, uint64_t *stamp, struct error *error)
{
	struct file_use use = {0};
	struct stat status;

	int fd =
	    stat(path, &status) == 0 ? file_use_open(&use, AT_FDCWD, path, path, 0, &status) : -1;
	if (fd < 0)
		return entry_explain(errno, path, error);
	file_use_unlock(&use);
	/* Again, since a source swapped for the destination or for /dev/zero would never end. */
	int result = check_status(compose, path, &status, error);
	if (result == 0)
		result = file_writer_add(compose->file, span_of(""), fd, error);
	file_writer_pause(compose->file);
	if (result == 0)
		result = file_use_resume(&use, path, error);
	file_use_end(&use);
	close(fd);
	*stamp = stamp_of(&status);
	compose->size += (uint64_t)status.st_size;
	return result;
}

static int
remove_source(
    UNUSED struct compose *compose, const char *path, uint64_t *stamp, struct error *error)
{
	struct file_use name = {0};
	struct stat status;
	int result = 0;

	file_use_name(&name, span_of(path), true);
	if (stat(path, &status) == 0 && stamp_of(&status) != *stamp)
		result =
		    error_set(error, ERROR_ABORTED, "'%s' has changed since it was read", path);
	else if (unlink(path) != 0 && errno != ENOENT)
		result = error_sys(error, errno, "cannot remove '%s'", path);
	file_use_end(&name);
	return result;
}

static void
run_compose(struct work *work)
{
	struct compose *compose = container_of(work, struct compose, work);
	struct error *error = &compose->error;
	const struct metadata none = {0};
	const struct file_writer_options options = {
	    .uid = compose->caller->user.uid, .gid = compose->caller->user.gid, .metadata = &none};
	bool has_metadata;

	if (each_source(compose, check_source, NULL, error) != 0 ||
	    mount_limit_enter(compose->destination, error) != 0 ||
	    (compose->file = file_writer_begin(compose->destination, &options, error)) == NULL)
		return;
	file_writer_pause(compose->file);
	if (each_source(compose, add_source, NULL, error) != 0)
		file_writer_abandon(compose->file);
	else if (file_writer_commit(compose->file, &has_metadata, error) == 0)
		each_source(compose, remove_source, &compose->left_behind, &compose->leftover);
}

static void
finish(struct work *work)
{
	struct compose *compose = container_of(work, struct compose, work);

	if (compose->left_behind > 0) {
		log_failure(LOG_LEVEL_WARN, "envd", "A composed source was left behind",
		    &compose->leftover);
		http_add_headerf(
		    compose->request, "X-Envd-Sources-Left", "%zu", compose->left_behind);
	}
	transfer_log(compose->request,
	    &(struct transfer_record){compose->caller, compose->destination, .size = compose->size},
	    &compose->error);
	if (compose->error.code == ERROR_NONE)
		upload_reply_send_one(compose->request, compose->destination);
	else
		http_reply_failure(compose->request, &compose->error);
	list_remove(&compose->hold.link);
	caller_free(compose->caller);
	buf_free(&compose->sources);
	buf_free(&compose->stamps);
	free(compose->destination);
	free(compose);
}

static void
read_sources(struct json_reader *json, struct compose *compose)
{
	const char *path;

	compose->sources.len = compose->stamps.len = 0;
	json_enter_array(json);
	while (json_next_element(json) && (path = json_read_string(json)) != NULL) {
		buf_add(&compose->sources, path, strlen(path) + 1);
		buf_add(&compose->stamps, &(uint64_t){0}, sizeof(uint64_t));
	}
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
			read_sources(&json, compose);
		else if (strcasecmp(key, "destination") == 0)
			destination = json_read_string(&json);
		else if (strcasecmp(key, "username") == 0)
			username = json_read_string(&json);
		else
			json_skip(&json);
	}
	if (json_finish(&json) != 0 || buf_check(&compose->sources, "source_paths", error) != 0 ||
	    buf_check(&compose->stamps, "source_paths", error) != 0)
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
	compose->stamps.max = HTTP_JSON_BODY_BYTES * sizeof(uint64_t);
	if (parse(compose, body, &compose->error) == 0 &&
	    exit_hold_take(&compose->hold, NULL, &compose->error) == 0)
		work_submit_file(
		    &compose->work, compose->destination, &compose->error, run_compose, finish);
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
