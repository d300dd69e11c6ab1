#include "transfer/upload_writer.h"

#include "base/alloc.h"
#include "base/gzip.h"
#include "base/limits.h"
#include "base/mount_limit.h"
#include "fsutil/overwrite.h"
#include "transfer/multipart.h"

#define INFLATED_BYTES (256 * KIB)

struct upload_writer {
	struct upload_writer_settings settings;
	struct gzip_reader *gzip;
	char *inflated;
	struct multipart *multipart;
	struct unpack *archive;
	struct overwrite *file; /* NULL between files, and in a part that is not one */
	char *path;             /* of the latest file */
	uint64_t unread;        /* of the declared length, at the start of this piece; or 0 */
};

static int
begin_file(struct upload_writer *writer, const char *requested, struct error *error)
{
	const struct upload_writer_settings *settings = &writer->settings;
	const struct overwrite_options options = {
	    .uid = settings->caller->user.uid,
	    .gid = settings->caller->user.gid,
	    .metadata = upload_reply_metadata(settings->reply),
	    .declared_length = writer->unread,
	    .has_mode = settings->has_mode,
	    .mode = settings->mode,
	};
	char *path = caller_resolve(settings->caller, requested, error);

	free(writer->path);
	writer->path = path;
	if (path != NULL && mount_limit_enter(path, error) == 0 &&
	    upload_reply_add(settings->reply, path, error) == 0)
		writer->file = overwrite_begin(path, &options, error);
	return writer->file != NULL ? 0 : -1;
}

static int
begin_part(void *context, const char *name, const char *filename, struct error *error)
{
	struct upload_writer *writer = context;
	const char *path = writer->settings.path != NULL ? writer->settings.path : filename;

	if (name == NULL || strcmp(name, "file") != 0)
		return 0;
	if (path == NULL || path[0] == '\0')
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "a part named 'file' has no filename, and the query has no path");
	return begin_file(writer, path, error);
}

static int
add_content(void *context, struct span content, struct error *error)
{
	struct upload_writer *writer = context;

	if (writer->file == NULL)
		return 0;
	upload_reply_count_bytes(writer->settings.reply, content.len);
	return overwrite_add(writer->file, content, error);
}

static int
end_file(void *context, struct error *error)
{
	struct upload_writer *writer = context;
	struct overwrite *file = writer->file;
	bool has_metadata;

	if (file == NULL)
		return 0;
	writer->file = NULL;
	if (overwrite_commit(file, &has_metadata, error) != 0)
		return -1;
	if (has_metadata)
		upload_reply_confirm_metadata(writer->settings.reply);
	return 0;
}

struct upload_writer *
upload_writer_new(const struct upload_writer_settings *settings, struct error *error)
{
	static const struct multipart_handler parts = {begin_part, add_content, end_file};
	struct upload_writer *writer = xcalloc(1, sizeof *writer);

	writer->settings = *settings;
	if (settings->multipart_type != NULL) {
		writer->multipart = multipart_new(settings->multipart_type, &parts, writer, error);
		if (writer->multipart == NULL) {
			free(writer);
			return NULL;
		}
	}
	if (settings->tar->path != NULL)
		writer->archive = unpack_new(settings->tar->path, settings->caller->user.uid,
		    settings->caller->user.gid, &settings->tar->totals);
	if (settings->is_compressed) {
		writer->gzip = gzip_reader_new();
		writer->inflated = xmalloc(INFLATED_BYTES);
	} else if (settings->length > 0) {
		writer->unread = (uint64_t)settings->length;
	}
	return writer;
}

static int
add_plain(struct upload_writer *writer, struct span piece, struct error *error)
{
	if (writer->archive != NULL)
		return unpack_add(writer->archive, piece, error);
	return writer->multipart != NULL ? multipart_add(writer->multipart, piece, error)
					 : add_content(writer, piece, error);
}

static int
add_compressed(struct upload_writer *writer, struct span piece, bool last, struct error *error)
{
	ssize_t got;

	while (
	    (got = gzip_read(writer->gzip, &piece, writer->inflated, INFLATED_BYTES, error)) > 0) {
		if (add_plain(writer, (struct span){writer->inflated, (size_t)got}, error) != 0)
			return -1;
	}
	if (got < 0)
		return -1;
	return last ? gzip_reader_finish(writer->gzip, error) : 0;
}

int
upload_writer_add(struct upload_writer *writer, struct span piece, bool last, struct error *error)
{
	if (writer->file != NULL && mount_limit_enter(writer->path, error) != 0)
		return -1;
	if (writer->archive != NULL && mount_limit_enter(writer->settings.tar->path, error) != 0)
		return -1;
	if (writer->multipart == NULL && writer->archive == NULL && writer->file == NULL &&
	    begin_file(writer, writer->settings.path, error) != 0)
		return -1;
	if ((writer->gzip != NULL ? add_compressed(writer, piece, last, error)
				  : add_plain(writer, piece, error)) != 0)
		return -1;
	writer->unread -= min_size(writer->unread, piece.len);
	if (!last)
		return 0;
	if (writer->archive != NULL)
		return unpack_finish(writer->archive, error);
	return writer->multipart != NULL ? multipart_finish(writer->multipart, error)
					 : end_file(writer, error);
}

void
upload_writer_free(struct upload_writer *writer)
{
	if (writer == NULL)
		return;
	overwrite_abandon(writer->file);
	unpack_free(writer->archive);
	multipart_free(writer->multipart);
	gzip_reader_free(writer->gzip);
	free(writer->inflated);
	free(writer->path);
	free(writer);
}
