/*
 * POST /files. The happy path: the headers are checked on the loop; each piece of the body is then
 * lent to a worker, which writes all the files in it while the next piece arrives; after the last,
 * the reply lists them.
 *
 * If a piece cannot be written, the body breaks off or the daemon shuts down, a worker takes back
 * the file that was in progress before the failure is answered.
 */
#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/worker.h"
#include "fsutil/write/exit_hold.h"
#include "transfer/media_type.h"
#include "transfer/parameters.h"
#include "transfer/transfer.h"
#include "transfer/upload_decoder.h"
#include "transfer/upload_tar.h"

#define METADATA_HEADER "x-metadata-"

struct upload {
	struct work work;
	struct http_request *request;
	struct exit_hold hold;
	struct caller *caller;
	struct upload_reply *reply; /* NULL for an archive */
	struct upload_tar tar;
	struct upload_decoder *decoder; /* NULL once it has ended, well or badly */
	struct span piece;
	char *path; /* from the query */
	bool is_last, has_begun;
	struct timer patience;
	struct error error;
};

static void
finish(struct upload *upload)
{
	struct transfer_record record = {.caller = upload->caller};

	if (upload->reply != NULL)
		upload_reply_describe(upload->reply, &record);
	else
		upload_tar_describe(&upload->tar, &record);
	transfer_log(upload->request, &record, &upload->error);
	if (upload->error.code != ERROR_NONE) {
		http_reply_failure(upload->request, &upload->error);
		upload_reply_free(upload->reply);
	} else if (upload->reply != NULL) {
		upload_reply_send(upload->reply, upload->request);
	} else {
		upload_tar_reply(&upload->tar, upload->request);
	}
	timer_stop(&upload->patience);
	free(upload->path);
	free(upload->tar.path);
	list_remove(&upload->hold.link);
	caller_free(upload->caller);
	free(upload);
}

static void
run_end(struct work *work)
{
	struct upload *upload = container_of(work, struct upload, work);

	upload_decoder_free(upload->decoder);
	upload->decoder = NULL;
}

static void
run_piece(struct work *work)
{
	struct upload *upload = container_of(work, struct upload, work);

	upload->has_begun = true;
	if (upload_decoder_add(upload->decoder, upload->piece, upload->is_last, &upload->error) !=
		0 ||
	    upload->is_last)
		run_end(work);
}

static void on_worked(struct work *);

/* Only the first piece can be refused: after that there is a file to finish or to take back. */
static void
submit(struct upload *upload, work_fn *run)
{
	work_submit_file(&upload->work, upload_decoder_path(upload->decoder),
	    upload->has_begun ? NULL : &upload->error, run, on_worked);
}

static void
on_worked(struct work *work)
{
	struct upload *upload = container_of(work, struct upload, work);
	bool has_failed = upload->error.code != ERROR_NONE;

	/* Work that a recall has cut short knows only that it was unwanted. */
	if (has_failed && work->is_unwanted)
		exit_hold_check(&upload->error);
	if (upload->decoder != NULL && !has_failed && exit_hold_check(&upload->error) == 0) {
		http_read(upload->request);
	} else if (upload->decoder != NULL && upload->has_begun) {
		submit(upload, run_end);
	} else {
		run_end(work);
		finish(upload);
	}
}

/* The read that was asked for may still be answered, and is then ignored. */
static void
on_recall(struct exit_hold *hold)
{
	struct upload *upload = container_of(hold, struct upload, hold);

	upload->work.is_unwanted = true;
	if (!upload->work.is_pending)
		on_worked(&upload->work);
}

/* A piece can last for ever, if it inflates without end or is for a pipe that nobody reads. */
static void
on_long_piece(struct timer *timer)
{
	struct upload *upload = container_of(timer, struct upload, patience);

	if (http_client_has_closed(upload->request))
		upload->work.is_unwanted = true;
	else if (upload->work.is_pending)
		timer_start(timer, UPLOAD_PIECE_MS, on_long_piece);
}

static void
on_body(void *context, struct span piece, bool last)
{
	struct upload *upload = context;

	if (upload->work.is_pending)
		return;
	upload->piece = piece;
	upload->is_last = last;
	submit(upload, run_piece);
	timer_start(&upload->patience, UPLOAD_PIECE_MS, on_long_piece);
}

static void
on_body_error(void *context, const struct error *error)
{
	struct upload *upload = context;

	if (upload->work.is_pending)
		return;
	/* A client that has only half-closed can still read that its body was cut short. */
	error_set(&upload->error, ERROR_INVALID_ARGUMENT, "%s", error->message);
	on_worked(&upload->work);
}

static struct upload_reply *
read_metadata(const struct http_request *request, struct error *error)
{
	size_t count;
	const struct http_header *headers = http_headers(request, &count);
	struct metadata metadata = {0};

	for (size_t i = 0; i < count; i++) {
		struct span key = span_of(headers[i].name);

		if (span_skip_prefix(&key, METADATA_HEADER) &&
		    metadata_add(&metadata, key.data, headers[i].value, error) != 0) {
			metadata_free(&metadata);
			return NULL;
		}
	}
	return upload_reply_new(&metadata);
}

static int
read_mode(const char *text, struct upload_decoder_settings *settings, struct error *error)
{
	if (text == NULL)
		return 0;
	size_t digits = strspn(text, "01234567");
	unsigned long mode = strtoul(text, NULL, 8);
	if (digits == 0 || text[digits] != '\0' || mode > 0777)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "X-File-Mode '%s' is not an octal number from 0 to 0777, such as 0755", text);
	settings->has_mode = true;
	settings->mode = (mode_t)mode;
	return 0;
}

static int
read_format(const struct http_request *request, struct upload_decoder_settings *settings,
    struct error *error)
{
	const char *content_type = http_header(request, "content-type");
	const char *encoding = http_header(request, "content-encoding");
	const char *path = http_query(request, "path");
	struct span type = parameters_subject(span_of(content_type));

	settings->path = path != NULL && path[0] != '\0' ? path : NULL;
	settings->length = http_body_length(request);
	settings->is_compressed = http_named_coding(encoding) == HTTP_CODING_GZIP;
	if (http_named_coding(encoding) == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "unsupported Content-Encoding '%s': use gzip or none", encoding);
	if (settings->tar->path != NULL)
		return 0;
	if (span_skip_prefix(&type, "multipart/"))
		settings->multipart_type = content_type;
	else if (!span_is_nocase(type, MEDIA_TYPE_BINARY))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "unsupported Content-Type '%.*s': use %s or multipart/form-data",
		    SPAN_ARG(type), MEDIA_TYPE_BINARY);
	else if (settings->path == NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "an upload of %s needs a path in the query", MEDIA_TYPE_BINARY);
	return 0;
}

static int
prepare(struct upload *upload, struct error *error)
{
	struct upload_decoder_settings settings = {.tar = &upload->tar};

	if ((upload->caller = caller_new(http_query(upload->request, "username"), error)) == NULL ||
	    upload_tar_read(&upload->tar, upload->request, upload->caller, error) != 0 ||
	    read_format(upload->request, &settings, error) != 0 ||
	    read_mode(http_header(upload->request, "x-file-mode"), &settings, error) != 0 ||
	    (settings.path != NULL &&
		(settings.path = upload->path =
			caller_resolve(upload->caller, settings.path, error)) == NULL) ||
	    exit_hold_take(&upload->hold, on_recall, error) != 0 ||
	    (upload->tar.path == NULL &&
		(upload->reply = read_metadata(upload->request, error)) == NULL))
		return -1;
	settings.caller = upload->caller;
	settings.reply = upload->reply;
	upload->decoder = upload_decoder_new(&settings, error);
	return upload->decoder != NULL ? 0 : -1;
}

void
transfer_serve_upload(struct http_request *request)
{
	static const struct http_events events = {
	    .on_body = on_body, .on_body_error = on_body_error};
	struct upload *upload = xcalloc(1, sizeof *upload);

	upload->request = request;
	if (prepare(upload, &upload->error) != 0) {
		finish(upload);
		return;
	}
	http_watch(request, &events, upload);
	http_read(request);
}
