#include "transfer/upload_writer.h"

#include "base/alloc.h"
#include "base/gzip.h"
#include "base/limits.h"
#include "fsutil/overwrite.h"
#include "transfer/multipart.h"

#define INFLATED_BYTES (256 * KIB)

struct intake {
	struct intake_settings settings;
	struct gzip_reader *gzip;
	char *inflated;
	struct multipart *multipart;
	struct overwrite *file; /* NULL between files, and in a part that is not one */
	uint64_t unread;        /* of the declared length, at the start of this piece; or 0 */
};

static int
begin_file(struct intake *intake, const char *requested, struct error *error)
{
	const struct intake_settings *settings = &intake->settings;
	const struct overwrite_options options = {
	    .uid = settings->caller->user.uid,
	    .gid = settings->caller->user.gid,
	    .metadata = receipt_metadata(settings->receipt),
	    .declared_length = intake->unread,
	};
	char *path = caller_resolve(settings->caller, requested, error);

	if (path != NULL && receipt_add(settings->receipt, path, error) == 0)
		intake->file = overwrite_begin(path, &options, error);
	free(path);
	return intake->file != NULL ? 0 : -1;
}

static int
begin_part(void *context, const char *name, const char *filename, struct error *error)
{
	struct intake *intake = context;
	const char *path = intake->settings.path != NULL ? intake->settings.path : filename;

	if (name == NULL || strcmp(name, "file") != 0)
		return 0;
	if (path == NULL || path[0] == '\0')
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "a part named 'file' has no filename, and the query has no path");
	return begin_file(intake, path, error);
}

static int
add_content(void *context, struct span content, struct error *error)
{
	struct intake *intake = context;

	return intake->file != NULL ? overwrite_add(intake->file, content, error) : 0;
}

static int
end_file(void *context, struct error *error)
{
	struct intake *intake = context;
	struct overwrite *file = intake->file;
	bool has_metadata;

	if (file == NULL)
		return 0;
	intake->file = NULL;
	if (overwrite_commit(file, &has_metadata, error) != 0)
		return -1;
	if (has_metadata)
		receipt_confirm_metadata(intake->settings.receipt);
	return 0;
}

struct intake *
intake_new(const struct intake_settings *settings, struct error *error)
{
	static const struct multipart_handler parts = {begin_part, add_content, end_file};
	struct intake *intake = xcalloc(1, sizeof *intake);

	intake->settings = *settings;
	if (settings->multipart_type != NULL) {
		intake->multipart = multipart_new(settings->multipart_type, &parts, intake, error);
		if (intake->multipart == NULL) {
			free(intake);
			return NULL;
		}
	}
	if (settings->is_compressed) {
		intake->gzip = gzip_reader_new();
		intake->inflated = xmalloc(INFLATED_BYTES);
	} else if (settings->length > 0) {
		intake->unread = (uint64_t)settings->length;
	}
	return intake;
}

static int
feed_plain(struct intake *intake, struct span piece, struct error *error)
{
	return intake->multipart != NULL ? multipart_feed(intake->multipart, piece, error)
					 : add_content(intake, piece, error);
}

static int
feed_compressed(struct intake *intake, struct span piece, bool last, struct error *error)
{
	ssize_t got;

	while (
	    (got = gzip_read(intake->gzip, &piece, intake->inflated, INFLATED_BYTES, error)) > 0) {
		if (feed_plain(intake, (struct span){intake->inflated, (size_t)got}, error) != 0)
			return -1;
	}
	if (got < 0)
		return -1;
	return last ? gzip_reader_finish(intake->gzip, error) : 0;
}

int
intake_feed(struct intake *intake, struct span piece, bool last, struct error *error)
{
	if (intake->multipart == NULL && intake->file == NULL &&
	    begin_file(intake, intake->settings.path, error) != 0)
		return -1;
	if ((intake->gzip != NULL ? feed_compressed(intake, piece, last, error)
				  : feed_plain(intake, piece, error)) != 0)
		return -1;
	intake->unread -= min_size(intake->unread, piece.len);
	if (!last)
		return 0;
	return intake->multipart != NULL ? multipart_finish(intake->multipart, error)
					 : end_file(intake, error);
}

void
intake_free(struct intake *intake)
{
	if (intake == NULL)
		return;
	overwrite_abandon(intake->file);
	multipart_free(intake->multipart);
	gzip_reader_free(intake->gzip);
	free(intake->inflated);
	free(intake);
}
