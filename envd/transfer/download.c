/*
 * GET and HEAD /files. The happy path: a worker opens the file and reads its head; the loop then
 * answers from that if the file is small, with sendfile if it is large, or through a source if it
 * is to be compressed, has no trustworthy size, or is wanted in several ranges. A directory asked
 * for with format=tar goes through a source too.
 *
 * A file that cannot be opened gets an error reply. One that fails later breaks the connection.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/worker.h"
#include "fsutil/tar/tar.h"
#include "sandbox/caller.h"
#include "transfer/conditions.h"
#include "transfer/download_file.h"
#include "transfer/download_tar.h"
#include "transfer/media_type.h"
#include "transfer/parameters.h"
#include "transfer/transfer.h"
#include "transfer/transfer_log.h"

struct download {
	struct work work;
	struct http_request *request;
	struct caller *caller;
	char *path;
	unsigned codings; /* those that may be used; a worker narrows them to one */
	bool wants_content, skips_unreadable;
	struct download_file *content; /* NULL for an archive */
	struct body_source *source;    /* of either, until it is closed or a producer takes it */
	struct error error;
};

static void
add_disposition(struct http_request *request, const char *kind, struct span name)
{
	struct buf value = {0};

	buf_add_text(&value, kind);
	parameters_add(&value, "filename", name);
	http_add_header(request, "Content-Disposition", buf_text(&value));
	buf_free(&value);
}

static void
stream(struct download *download, int status, int64_t length)
{
	http_start(download->request, status, length);
	body_producer_start(download->request, download->codings, download->source);
	download->source = NULL;
}

static void
reply_ranges(struct download *download)
{
	struct download_file *content = download->content;
	uint64_t noise[2] = {0};

	if (getrandom(noise, sizeof noise, GRND_NONBLOCK) < 0)
		noise[0] = (uint64_t)time(NULL);
	snprintf(content->boundary, sizeof content->boundary, "%016" PRIx64 "%016" PRIx64, noise[0],
	    noise[1]);
	http_add_headerf(download->request, "Content-Type", "multipart/byteranges; boundary=%s",
	    content->boundary);
	stream(download, 206, HTTP_LENGTH_UNKNOWN);
}

/* For a file of known size, uncompressed. */
static void
reply_bytes(struct download *download)
{
	struct http_request *request = download->request;
	struct download_file *content = download->content;
	int status = ranges_parse(
	    conditions_range(request, content->modified), content->size, &content->ranges);

	if (status == 416) {
		http_add_headerf(request, "Content-Range", "bytes */%" PRIu64, content->size);
		http_reply_text(request, 416, "'%s' is not a valid range of %" PRIu64 " bytes",
		    http_header(request, "range"), content->size);
		return;
	}
	conditions_add_validator(request, content->modified);
	http_add_header(request, "Accept-Ranges", "bytes");
	if (content->ranges.count > 1) {
		reply_ranges(download);
		return;
	}

	struct range range =
	    status == 206 ? content->ranges.items[0] : (struct range){0, content->size};
	http_add_header(request, "Content-Type", content->type);
	if (status == 206)
		http_add_headerf(request, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
		    range.offset, range.offset + range.length - 1, content->size);
	content->rest = range;
	if (content->fd >= 0)
		stream(download, status, (int64_t)range.length);
	else if (range.length == content->head.len)
		http_reply_buf(request, status, NULL, &content->head);
	else
		http_reply(request, status, NULL,
		    (struct span){content->head.data + range.offset, range.length});
}

static void
reply_content(struct download *download)
{
	struct http_request *request = download->request;
	struct download_file *content = download->content;
	struct span name = path_base(download->path);
	int status = conditions_status(request, content->modified);

	content->type = media_type_of(name, buf_span(&content->head));
	add_disposition(request, "inline", name);
	if (status != 200) {
		conditions_add_validator(request, content->modified);
		http_reply_empty(request, status);
	} else if (download->codings == HTTP_CODING_GZIP ||
	    content->size == DOWNLOAD_SIZE_UNKNOWN) {
		conditions_add_validator(request, content->modified);
		http_add_header(request, "Content-Type", content->type);
		content->rest.length = content->size;
		stream(download, 200, HTTP_LENGTH_UNKNOWN);
	} else {
		reply_bytes(download);
	}
}

static void
reply_archive(struct download *download)
{
	struct span name = path_base(download->path);
	char *filename =
	    xasprintf("%.*s.tar", SPAN_ARG(span_is(name, "/") ? span_of("root") : name));

	add_disposition(download->request, "attachment", span_of(filename));
	http_add_header(download->request, "Content-Type", "application/x-tar");
	stream(download, 200, HTTP_LENGTH_UNKNOWN);
	free(filename);
}

static void
open_file(struct work *work)
{
	struct download *download = container_of(work, struct download, work);

	download->content =
	    download_file_open(download->path, download->wants_content, &download->error);
	if (download->content == NULL)
		return;
	download->source = &download->content->source;
	if (download->codings == (HTTP_CODING_IDENTITY | HTTP_CODING_GZIP))
		download->codings = download_file_shrinks(download->content) ? HTTP_CODING_GZIP
									     : HTTP_CODING_IDENTITY;
}

static void
open_archive(struct work *work)
{
	struct download *download = container_of(work, struct download, work);

	download->source = download_tar_open(download->path, download->caller->accounts,
	    download->skips_unreadable ? tar_add_comment : NULL, &download->error);
	if (download->codings & HTTP_CODING_GZIP)
		download->codings = HTTP_CODING_GZIP;
}

static void
close_source(struct work *work)
{
	struct download *download = container_of(work, struct download, work);

	if (download->source != NULL)
		download->source->close(download->source);
	download->source = NULL;
}

static void
free_download(struct work *work)
{
	struct download *download = container_of(work, struct download, work);

	close_source(work);
	caller_free(download->caller);
	free(download->path);
	free(download);
}

static void
finish(struct work *work)
{
	struct download *download = container_of(work, struct download, work);
	uint64_t size = download->content != NULL ? download->content->size : DOWNLOAD_SIZE_UNKNOWN;
	bool is_unacceptable = download->error.code == ERROR_NONE && download->codings == 0;

	if (is_unacceptable)
		error_set(&download->error, ERROR_INVALID_ARGUMENT,
		    "no acceptable encoding: there are identity and, without a range, gzip");
	transfer_log(download->request,
	    &(struct transfer_record){download->caller, download->path, .size = size},
	    &download->error);
	http_add_header(download->request, "Vary", "Accept-Encoding");
	if (is_unacceptable)
		http_reply_error(download->request, 406, "%s", download->error.message);
	else if (download->error.code != ERROR_NONE)
		http_reply_failure(download->request, &download->error);
	else if (download->content == NULL)
		reply_archive(download);
	else
		reply_content(download);

	/* A file that is not streamed may still be open, and a close can block. */
	if (download->source != NULL && download->content != NULL && download->content->fd >= 0)
		work_submit_file(work, download->path, NULL, close_source, free_download);
	else
		free_download(work);
}

/* Ranges and conditions speak of the file's own bytes, and HEAD is mostly asked for its length. */
static unsigned
usable_codings(const struct http_request *request)
{
	unsigned codings = http_accepted_codings(http_header(request, "accept-encoding"));
	unsigned identity = codings & HTTP_CODING_IDENTITY;

	if (http_header(request, "range") != NULL)
		return identity;
	bool prefers_identity =
	    conditions_are_present(request) || strcmp(http_method(request), "HEAD") == 0;
	return prefers_identity && identity != 0 ? identity : codings;
}

/* Returns what a worker has to do for the request, or NULL if it is to be refused. */
static work_fn *
prepare(struct download *download, struct error *error)
{
	const struct http_request *request = download->request;
	const char *path = http_query(request, "path"), *format = http_query(request, "format");

	if ((download->caller = caller_new(http_query(request, "username"), error)) == NULL ||
	    (download->path = caller_resolve(download->caller, path, error)) == NULL ||
	    (download->codings = usable_codings(request)) == 0)
		return NULL;
	if (format == NULL || format[0] == '\0')
		return open_file;
	if (strcmp(format, "tar") == 0)
		return open_archive;
	error_set(
	    error, ERROR_INVALID_ARGUMENT, "unknown format '%s': the only one is tar", format);
	return NULL;
}

void
transfer_serve_download(struct http_request *request)
{
	struct download *download = xmalloc(sizeof *download);

	*download = (struct download){.request = request,
	    .wants_content = strcmp(http_method(request), "HEAD") != 0,
	    .skips_unreadable = span_is(span_of(http_query(request, "unreadable")), "skip")};
	work_fn *open = prepare(download, &download->error);
	if (open != NULL)
		work_submit_file(&download->work, download->path, &download->error, open, finish);
	else
		finish(&download->work);
}
