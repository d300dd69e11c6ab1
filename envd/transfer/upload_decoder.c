#include "transfer/upload_decoder.h"

#include "base/alloc.h"
#include "base/gzip.h"
#include "base/limits.h"
#include "base/mount_limit.h"
#include "fsutil/write/file_writer.h"
#include "transfer/multipart.h"

#define INFLATED_BYTES (256 * KIB)

struct upload_decoder {
	struct upload_decoder_settings settings;
	struct gzip_reader *gzip;
	char *inflated;
	struct multipart *multipart;
	struct unpack *archive;
	struct file_writer *file; /* NULL between files, and in a part that is not one */
	char *path;               /* of the latest file */
	uint64_t unread;          /* of the declared length, at the start of this piece; or 0 */
};

static int
begin_file(struct upload_decoder *decoder, const char *requested, struct error *error)
{
	const struct upload_decoder_settings *settings = &decoder->settings;
	const struct file_writer_options options = {
	    .uid = settings->caller->user.uid,
	    .gid = settings->caller->user.gid,
	    .metadata = upload_reply_metadata(settings->reply),
	    .declared_length = decoder->unread,
	    .has_mode = settings->has_mode,
	    .mode = settings->mode,
	};
	char *path = caller_resolve(settings->caller, requested, error);

	free(decoder->path);
	decoder->path = path;
	if (path != NULL && mount_limit_enter(path, error) == 0 &&
	    upload_reply_add(settings->reply, path, error) == 0)
		decoder->file = file_writer_begin(path, &options, error);
	return decoder->file != NULL ? 0 : -1;
}

static int
begin_part(void *context, const char *name, const char *filename, struct error *error)
{
	struct upload_decoder *decoder = context;
	const char *path = decoder->settings.path != NULL ? decoder->settings.path : filename;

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
	upload_reply_count_bytes(decoder->settings.reply, content.len);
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
		upload_reply_confirm_metadata(decoder->settings.reply);
	return 0;
}

struct upload_decoder *
upload_decoder_new(const struct upload_decoder_settings *settings, struct error *error)
{
	static const struct multipart_handler parts = {begin_part, add_content, end_file};
	struct upload_decoder *decoder = xcalloc(1, sizeof *decoder);

	decoder->settings = *settings;
	if (settings->multipart_type != NULL) {
		decoder->multipart =
		    multipart_new(settings->multipart_type, &parts, decoder, error);
		if (decoder->multipart == NULL) {
			free(decoder);
			return NULL;
		}
	}
	if (settings->tar->path != NULL)
		decoder->archive = unpack_new(settings->tar->path, settings->caller->user.uid,
		    settings->caller->user.gid, &settings->tar->totals);
	if (settings->is_compressed) {
		decoder->gzip = gzip_reader_new();
		decoder->inflated = xmalloc(INFLATED_BYTES);
	} else if (settings->length > 0) {
		decoder->unread = (uint64_t)settings->length;
	}
	return decoder;
}

const char *
upload_decoder_path(const struct upload_decoder *decoder)
{
	if (decoder->file != NULL)
		return decoder->path;
	return decoder->settings.path != NULL ? decoder->settings.path : "";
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
	    begin_file(decoder, decoder->settings.path, error) != 0)
		return -1;
	if ((decoder->gzip != NULL ? add_compressed(decoder, piece, last, error)
				   : add_plain(decoder, piece, error)) != 0)
		return -1;
	decoder->unread -= min_size(decoder->unread, piece.len);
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
upload_decoder_free(struct upload_decoder *decoder)
{
	if (decoder == NULL)
		return;
	if (decoder->file != NULL)
		file_writer_abandon(decoder->file);
	unpack_free(decoder->archive);
	multipart_free(decoder->multipart);
	free(decoder->gzip);
	free(decoder->inflated);
	free(decoder->path);
	free(decoder);
}
