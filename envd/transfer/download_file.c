#include "transfer/download_file.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/gzip.h"
#include "base/mount_limit.h"
#include "fsutil/entry.h"
#include "fsutil/write/name.h"
#include "fsutil/write/write_target.h"

#define HEAD_BYTES (64 * KIB)
#define SAMPLE_BYTES (16 * KIB)

/* Adds count bytes, or fewer if the file ends, as /proc/kmsg does when it has no more. */
static int
read_more(const struct download_file *content, struct buf *out, size_t count, struct error *error)
{
	mount_limit_count_descriptor(content->fd);
	while (count > 0) {
		ssize_t got = read(content->fd, buf_reserve(out, count), count);

		if (got == 0 || (got < 0 && errno == EAGAIN))
			break;
		if (got < 0)
			return error_sys(error, errno, "cannot read '%s'", content->path);
		out->len += (size_t)got;
		count -= (size_t)got;
	}
	return 0;
}

int
download_file_lookup_failed(const char *path, int errnum, struct error *error)
{
	if (errnum == ENOENT || errnum == ENOTDIR)
		return error_set(error, ERROR_NOT_FOUND, "path '%s' does not exist", path);
	return error_sys(error, errnum, "cannot open '%s'", path);
}

static void
close_file(struct download_file *content)
{
	fd_close(&content->fd);
	content_lock_release(content->lock);
	content->lock = NULL;
}

static int
check_regular(const char *path, mode_t mode, struct error *error)
{
	if (S_ISREG(mode))
		return 0;
	return error_set(error, ERROR_INVALID_ARGUMENT, "path '%s' is %s", path,
	    S_ISDIR(mode) ? "a directory; add format=tar to download it"
			  : "a pipe, socket or device, not a regular file");
}

/* The lock comes first, since a bucket ties a descriptor to the version that it opened. */
int
download_file_open_in_turn(int directory, const char *name, const char *path, int flags,
    struct stat *status, struct content_lock **lock)
{
	flags |= O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	for (int attempt = 1;; attempt++) {
		bool is_last = attempt == NAME_MOST_ATTEMPTS;

		write_target_await(path);
		*lock = content_lock_acquire(status, CONTENT_READ);
		int fd = name_open(directory, name, flags, status, is_last);
		int errnum = fd < 0 ? errno : ESTALE;
		/* A file made since the wait can have the locked one's inode number. */
		if (fd >= 0 && (is_last || status->st_size > 0 || !write_target_may_be_new(path)))
			return fd;
		fd_close(&fd);
		content_lock_release(*lock);
		*lock = NULL;
		if ((errno = errnum) != ESTALE || is_last)
			return -1;
	}
}

/* Leaves the lock pinned. */
static int
open_regular(struct download_file *content, struct stat *status, struct error *error)
{
	/* Look first: merely opening a device or a pipe can have effects. */
	if (stat(content->path, status) != 0)
		return download_file_lookup_failed(content->path, errno, error);
	if (check_regular(content->path, status->st_mode, error) != 0)
		return -1;
	content->fd = download_file_open_in_turn(
	    AT_FDCWD, content->path, content->path, 0, status, &content->lock);
	if (content->fd < 0)
		return download_file_lookup_failed(content->path, errno, error);
	if (content->lock == NULL)
		return error_set(
		    error, ERROR_ABORTED, "'%s' is still being uploaded", content->path);
	if (content_lock_pin(content->lock, error) != 0)
		return -1;
	return check_regular(content->path, status->st_mode, error);
}

static int
read_head(struct download_file *content, uint64_t stated_size, struct error *error)
{
	struct buf *head = &content->head;
	/* One byte more than is stated shows whether the file really ends there. */
	size_t expected = min_size(stated_size + 1, HEAD_BYTES);
	struct statfs filesystem;

	if (read_more(content, head, expected, error) != 0 ||
	    (head->len == expected && read_more(content, head, HEAD_BYTES - expected, error) != 0))
		return -1;
	if (head->len < HEAD_BYTES) {
		content->size = head->len;
		close_file(content);
	} else if (stated_size < head->len ||
	    (fstatfs(content->fd, &filesystem) == 0 && entry_is_on_pseudo_fs(&filesystem))) {
		content->size = DOWNLOAD_SIZE_UNKNOWN;
	} else {
		content->size = stated_size;
	}
	return 0;
}

int
download_file_open(struct download_file *content, struct error *error)
{
	struct stat status;

	if (open_regular(content, &status, error) != 0 ||
	    read_head(content, (uint64_t)status.st_size, error) != 0) {
		close_file(content);
		return -1;
	}
	content_lock_unpin(content->lock);
	content->modified = status.st_mtime;
	return 0;
}

static bool
sample_shrinks(struct span sample)
{
	struct buf packed = {0};

	gzip_compress(sample, &packed);
	bool shrinks = packed.len < sample.len - sample.len / 4;
	buf_free(&packed);
	return shrinks;
}

bool
download_file_shrinks(const struct download_file *content)
{
	struct span start = {content->head.data, min_size(content->head.len, SAMPLE_BYTES)};
	char middle[SAMPLE_BYTES];

	if (content->size < DOWNLOAD_GZIP_MIN_BYTES || !sample_shrinks(start))
		return false;
	if (content->fd < 0 || content->size == DOWNLOAD_SIZE_UNKNOWN)
		return true;
	/* Media and archives often begin with an index that says nothing about the rest. */
	ssize_t got = pread(content->fd, middle, sizeof middle, (off_t)(content->size / 2));
	return got > 0 && sample_shrinks((struct span){middle, (size_t)got});
}

void
download_file_free(struct download_file *content)
{
	close_file(content);
	buf_free(&content->head);
	free(content->path);
	content->path = NULL;
}

/* The content as a response body. */
struct reading {
	struct body_source source;
	struct download_file content;
	struct range rest; /* of the file, or of the range that is being sent */

	struct ranges ranges;
	size_t next_range;
	const char *type;
	char *boundary;
};

/* Adds up to a block of the rest. A file that ends before its stated size has shrunk. */
static int
read_rest(struct reading *reading, struct buf *block, struct error *error)
{
	const struct download_file *content = &reading->content;
	struct range *rest = &reading->rest;
	size_t wanted = min_size(rest->length, BODY_BLOCK_BYTES), before = block->len;

	if (rest->offset < content->head.len) {
		wanted = min_size(wanted, content->head.len - rest->offset);
		buf_add(block, content->head.data + rest->offset, wanted);
	} else if (wanted > 0) {
		if (content_lock_pin(content->lock, error) != 0)
			return error_set(error, error->code, "cannot read '%s': %s", content->path,
			    error->message);
		int result = content->size != DOWNLOAD_SIZE_UNKNOWN &&
			lseek(content->fd, (off_t)rest->offset, SEEK_SET) < 0
		    ? error_sys(error, errno, "cannot read '%s'", content->path)
		    : read_more(content, block, wanted, error);
		content_lock_unpin(content->lock);
		if (result != 0)
			return -1;
	}

	bool has_ended = block->len - before < wanted;
	if (has_ended && content->size != DOWNLOAD_SIZE_UNKNOWN)
		return error_set(
		    error, ERROR_ABORTED, "'%s' shrank while it was read", content->path);
	rest->offset += wanted;
	rest->length = has_ended ? 0 : rest->length - wanted;
	return 0;
}

static int
fill_whole(struct body_source *source, struct buf *block, struct error *error)
{
	struct reading *reading = container_of(source, struct reading, source);

	return read_rest(reading, block, error) != 0 ? -1 : reading->rest.length > 0;
}

static int
fill_ranges(struct body_source *source, struct buf *block, struct error *error)
{
	struct reading *reading = container_of(source, struct reading, source);
	struct range *rest = &reading->rest;

	if (rest->length == 0) {
		buf_printf(
		    block, "%s--%s", reading->next_range > 0 ? "\r\n" : "", reading->boundary);
		if (reading->next_range == reading->ranges.count) {
			buf_add_text(block, "--\r\n");
			return 0;
		}
		*rest = reading->ranges.items[reading->next_range++];
		buf_printf(block,
		    "\r\nContent-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64
		    "\r\nContent-Type: %s\r\n\r\n",
		    rest->offset, rest->offset + rest->length - 1, reading->content.size,
		    reading->type);
	}
	return read_rest(reading, block, error) != 0 ? -1 : 1;
}

static void
close_reading(struct body_source *source)
{
	struct reading *reading = container_of(source, struct reading, source);

	download_file_free(&reading->content);
	free(reading->boundary);
	free(reading);
}

static struct reading *
reading_new(struct download_file *content)
{
	struct reading *reading = xcalloc(1, sizeof *reading);

	reading->source.close = close_reading;
	reading->content = *content;
	*content = (struct download_file){.fd = -1};
	return reading;
}

struct body_source *
download_file_source(struct download_file *content)
{
	struct reading *reading = reading_new(content);

	reading->source.fill = fill_whole;
	reading->rest.length = reading->content.size;
	return &reading->source;
}

struct body_source *
download_file_ranges_source(struct download_file *content, const struct ranges *ranges,
    const char *type, const char *boundary)
{
	struct reading *reading = reading_new(content);

	reading->source.fill = fill_ranges;
	reading->ranges = *ranges;
	reading->type = type;
	reading->boundary = xstrdup(boundary);
	return &reading->source;
}
