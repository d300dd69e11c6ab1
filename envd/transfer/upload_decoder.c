#include "transfer/upload_decoder.h"

#include "base/alloc.h"
#include "base/gzip.h"
#include "base/limits.h"
#include "base/mount_limit.h"
#include "fsutil/tar/unpack.h"
#include "fsutil/write/file_writer.h"
#include "transfer/media_type.h"
#include "transfer/multipart.h"
#include "transfer/transfer_log.h"
#include "transfer/upload_reply.h"

#define METADATA_HEADER "x-metadata-"
#define INFLATED_BYTES (256 * KIB)

struct upload_decoder {
	struct caller *caller;
	char *path; /* from the query, resolved; NULL leaves it to each part */
	struct gzip_reader *gzip;
	char *inflated;
	struct unpack_totals totals; /* the bytes are counted for files too */

	/* The body is an archive, or else there is a reply that lists its files. */
	struct unpack *archive;
	struct upload_reply *reply;
	struct multipart *multipart;
	struct file_writer_options options; /* for the next file */
	struct file_writer *file;           /* NULL between files, and in a part that is not one */
	char *latest;                       /* the path of the latest file */
};

static int
begin_file(struct upload_decoder *decoder, const char *requested, struct error *error)
{
	char *path = caller_resolve(decoder->caller, requested, error);

	free(decoder->latest);
	decoder->latest = path;
	if (path != NULL && mount_limit_enter(path, error) == 0 &&
	    upload_reply_add(decoder->reply, path, error) == 0)
		decoder->file = file_writer_begin(path, &decoder->options, error);
	return decoder->file != NULL ? 0 : -1;
}

static int
begin_part(void *context, const char *name, const char *filename, struct error *error)
{
	struct upload_decoder *decoder = context;
	const char *path = decoder->path != NULL ? decoder->path : filename;

	if (name == NULL || strcmp(name, "file") != 0)
		return 0;
	if (path == NULL || path[0] == '\0')
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "a part named 'file' has no filename, and the query has no path");
	return begin_file(decoder, path, error);
}

static int
add_content(void *context, struct span content, struct error *error)
{
	struct upload_decoder *decoder = context;

	if (decoder->file == NULL)
		return 0;
	decoder->totals.bytes += content.len;
	return file_writer_add(decoder->file, content, -1, error);
}

static int
end_file(void *context, struct error *error)
{
	struct upload_decoder *decoder = context;
	struct file_writer *file = decoder->file;
	bool has_metadata;

	if (file == NULL)
		return 0;
	decoder->file = NULL;
	if (file_writer_commit(file, &has_metadata, error) != 0)
		return -1;
	if (has_metadata)
		upload_reply_confirm_metadata(decoder->reply);
	return 0;
}

static int
prepare_archive(
    struct upload_decoder *decoder, const struct http_request *request, struct error *error)
{
	const struct user *user = &decoder->caller->user;
	size_t count;
	const struct http_header *headers = http_headers(request, &count);

	if (decoder->path == NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "an upload with format=tar needs the directory as path in the query");
	for (size_t i = 0; i < count; i++) {
		struct span name = span_of(headers[i].name), value = span_of(headers[i].value);

		if (span_is(name, "content-type") && span_skip_prefix(&value, "multipart/"))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "with format=tar the body is the archive itself, not multipart");
		if (span_is(name, "x-file-mode") || span_skip_prefix(&name, METADATA_HEADER))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "%s does not go with format=tar: the archive has modes and metadata",
			    headers[i].name);
	}
	decoder->archive = unpack_new(decoder->path, user->uid, user->gid, &decoder->totals);
	return 0;
}

static int
read_attributes(
    struct upload_decoder *decoder, const struct http_request *request, struct error *error)
{
	const char *mode = http_header(request, "x-file-mode");
	unsigned long bits = mode != NULL ? strtoul(mode, NULL, 8) : 0;
	size_t count;
	const struct http_header *headers = http_headers(request, &count);

	if (mode != NULL &&
	    (mode[0] == '\0' || mode[strspn(mode, "01234567")] != '\0' || bits > 0777))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "X-File-Mode '%s' is not an octal number from 0 to 0777, such as 0755", mode);
	decoder->options =
	    (struct file_writer_options){decoder->caller->user.uid, decoder->caller->user.gid,
		&decoder->reply->metadata, .has_mode = mode != NULL, .mode = (mode_t)bits};
	for (size_t i = 0; i < count; i++) {
		struct span key = span_of(headers[i].name);

		if (span_skip_prefix(&key, METADATA_HEADER) &&
		    metadata_add(&decoder->reply->metadata, key.data, headers[i].value, error) != 0)
			return -1;
	}
	return 0;
}

static int
prepare_files(
    struct upload_decoder *decoder, const struct http_request *request, struct error *error)
{
	static const struct multipart_handler parts = {begin_part, add_content, end_file};
	const char *content_type = http_header(request, "content-type");
	struct span rest = span_of(content_type), type = span_trim(span_cut(&rest, ';'));

	decoder->reply = upload_reply_new();
	if (read_attributes(decoder, request, error) != 0)
		return -1;
	if (decoder->gzip == NULL && http_body_length(request) > 0)
		decoder->options.declared_length = (uint64_t)http_body_length(request);
	if (span_skip_prefix(&type, "multipart/")) {
		decoder->multipart = multipart_new(content_type, &parts, decoder, error);
		return decoder->multipart != NULL ? 0 : -1;
	}
	if (!span_is_nocase(type, MEDIA_TYPE_BINARY))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "unsupported Content-Type '%.*s': use %s or multipart/form-data",
		    SPAN_ARG(type), MEDIA_TYPE_BINARY);
	if (decoder->path == NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "an upload of %s needs a path in the query", MEDIA_TYPE_BINARY);
	return 0;
}

struct upload_decoder *
upload_decoder_new(const struct http_request *request, struct error *error)
{
	struct upload_decoder *decoder = xcalloc(1, sizeof *decoder);
	const char *path = http_query(request, "path"), *format = http_query(request, "format");
	const char *encoding = http_header(request, "content-encoding");

	if ((decoder->caller = caller_new(http_query(request, "username"), error)) == NULL ||
	    (span_of(path).len > 0 &&
		(decoder->path = caller_resolve(decoder->caller, path, error)) == NULL))
		return decoder;
	if (http_named_coding(encoding) == HTTP_CODING_GZIP) {
		decoder->gzip = gzip_reader_new();
		decoder->inflated = xmalloc(INFLATED_BYTES);
	}
	if (http_named_coding(encoding) == 0)
		error_set(error, ERROR_INVALID_ARGUMENT,
		    "unsupported Content-Encoding '%s': use gzip or none", encoding);
	else if (span_of(format).len == 0)
		prepare_files(decoder, request, error);
	else if (strcmp(format, "tar") == 0)
		prepare_archive(decoder, request, error);
	else
		error_set(error, ERROR_INVALID_ARGUMENT,
		    "unsupported format '%s': use tar, which may be gzipped, or none", format);
	return decoder;
}

const char *
upload_decoder_path(const struct upload_decoder *decoder)
{
	if (decoder->file != NULL)
		return decoder->latest;
	return decoder->path != NULL ? decoder->path : "";
}

static int
add_plain(struct upload_decoder *decoder, struct span piece, struct error *error)
{
	if (decoder->archive != NULL)
		return unpack_add(decoder->archive, piece, error);
	return decoder->multipart != NULL ? multipart_add(decoder->multipart, piece, error)
					  : add_content(decoder, piece, error);
}

static int
add_compressed(struct upload_decoder *decoder, struct span piece, bool last, struct error *error)
{
	ssize_t got;

	while ((got = gzip_read(decoder->gzip, &piece, decoder->inflated, INFLATED_BYTES, error)) >
	    0) {
		if (add_plain(decoder, (struct span){decoder->inflated, (size_t)got}, error) != 0)
			return -1;
	}
	if (got < 0)
		return -1;
	return last ? gzip_reader_finish(decoder->gzip, error) : 0;
}

int
upload_decoder_add(
    struct upload_decoder *decoder, struct span piece, bool last, struct error *error)
{
	if (decoder->multipart == NULL && decoder->archive == NULL && decoder->file == NULL &&
	    begin_file(decoder, decoder->path, error) != 0)
		return -1;
	if ((decoder->gzip != NULL ? add_compressed(decoder, piece, last, error)
				   : add_plain(decoder, piece, error)) != 0)
		return -1;
	decoder->options.declared_length -= min_size(decoder->options.declared_length, piece.len);
	if (!last && decoder->file != NULL)
		file_writer_pause(decoder->file);
	if (!last)
		return 0;
	if (decoder->archive != NULL)
		return unpack_finish(decoder->archive, error);
	return decoder->multipart != NULL ? multipart_finish(decoder->multipart, error)
					  : end_file(decoder, error);
}

void
upload_decoder_end(struct upload_decoder *decoder)
{
	if (decoder->file != NULL)
		file_writer_abandon(decoder->file);
	unpack_free(decoder->archive);
	decoder->archive = NULL;
}

void
upload_decoder_reply(
    struct upload_decoder *decoder, struct http_request *request, const struct error *error)
{
	struct upload_reply *reply = decoder->reply;
	const struct transfer_record record = {decoder->caller,
	    decoder->latest != NULL ? decoder->latest : decoder->path, decoder->totals.bytes,
	    reply != NULL ? reply->count : decoder->totals.entries};

	transfer_log(request, &record, error);
	if (error->code != ERROR_NONE) {
		http_reply_failure(request, error);
		upload_reply_free(reply);
	} else if (reply != NULL) {
		upload_reply_send(reply, request);
	} else {
		upload_reply_send_totals(request, &decoder->totals);
	}
	unpack_free(decoder->archive); /* if no piece came */
	multipart_free(decoder->multipart);
	caller_free(decoder->caller);
	free(decoder->gzip);
	free(decoder->inflated);
	free(decoder->path);
	free(decoder->latest);
	free(decoder);
}
