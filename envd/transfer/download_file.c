#include "transfer/download_file.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "base/gzip.h"
#include "fsutil/entry.h"

#define HEAD_BYTES (64 * KIB)
#define SAMPLE_BYTES (16 * KIB)

/* Adds up to count bytes. Returns 1 at the end of the file, as /proc/kmsg's is when it is empty. */
static int
read_more(const struct download_file *content, struct buf *out, size_t count, struct error *error)
{
	while (count > 0) {
		ssize_t got = read(content->fd, buf_reserve(out, count), count);

		if (got == 0 || (got < 0 && errno == EAGAIN))
			return got == 0 || !content->is_pipe;
		if (got < 0)
			return error_sys(error, errno, "cannot read '%s'", content->path);
		out->len += (size_t)got;
		count -= (size_t)got;
	}
	return 0;
}

static int
check_kind(const char *path, const struct stat *status, struct error *error)
{
	if (S_ISREG(status->st_mode) || S_ISFIFO(status->st_mode) ||
	    (S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3)))
		return 0;
	return error_set(error, ERROR_INVALID_ARGUMENT, "path '%s' is %s", path,
	    S_ISDIR(status->st_mode) ? "a directory; add format=tar to download it"
				     : "a socket or a device, not a regular file");
}

/* Makes room for the head, and returns its size: the whole file, if memory is to spare. */
static size_t
reserve_head(struct buf *head, uint64_t stated_size, bool wants_content)
{
	if (!wants_content || stated_size > DOWNLOAD_HELD_BYTES || !budget_is_ample())
		return HEAD_BYTES;
	/* One byte more than is stated shows whether the file really ends there. */
	head->max = DOWNLOAD_HELD_BYTES + 1;
	bool has_room = buf_reserve(head, stated_size + 1) != NULL;
	head->max = 0;
	head->failed = BUF_OK;
	return has_room ? stated_size + 1 : HEAD_BYTES;
}

static int
read_head(
    struct download_file *content, uint64_t stated_size, bool wants_content, struct error *error)
{
	struct buf *head = &content->head;
	int has_ended =
	    read_more(content, head, reserve_head(head, stated_size, wants_content), error);

	if (has_ended == 0 && head->len > stated_size && head->len < HEAD_BYTES)
		has_ended = read_more(content, head, HEAD_BYTES - head->len, error);
	if (has_ended > 0 && head->len == 0 && content->is_pipe)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "path '%s' is a pipe with no writer", content->path);
	if (has_ended > 0) {
		content->size = head->len;
		fd_close(&content->fd);
		file_use_end(&content->use);
	} else if (head->len <= stated_size && !content->is_pipe &&
	    !filesystem_has(content->fd, FILESYSTEM_OF_CONTROLS)) {
		content->size = stated_size;
	}
	return has_ended < 0 ? -1 : 0;
}

static int
open_and_read_head(struct download_file *content, bool wants_content, struct error *error)
{
	const char *path = content->path;
	struct stat status;

	/* Look first: merely opening a device or a pipe can have effects. */
	if (stat(path, &status) != 0)
		return entry_explain(errno, path, error);
	if (check_kind(path, &status, error) != 0)
		return -1;
	if (S_ISFIFO(status.st_mode) && !wants_content)
		return 0;
	if ((content->fd = file_use_open(&content->use, AT_FDCWD, path, path, 0, &status)) < 0)
		return entry_explain(errno, path, error);
	content->is_pipe = S_ISFIFO(status.st_mode);
	content->modified = status.st_mtime;
	if (check_kind(path, &status, error) != 0)
		return -1;
	return read_head(content, (uint64_t)status.st_size, wants_content, error);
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

	if (content->is_pipe || content->size < DOWNLOAD_GZIP_MIN_BYTES || !sample_shrinks(start))
		return false;
	if (content->fd < 0 || content->size == DOWNLOAD_SIZE_UNKNOWN)
		return true;
	/* Media and archives often begin with an index that says nothing about the rest. */
	ssize_t got = pread(content->fd, middle, sizeof middle, (off_t)(content->size / 2));
	return got > 0 && sample_shrinks((struct span){middle, (size_t)got});
}

/* Adds up to a block of the rest. A file that ends before its stated size has shrunk. */
static int
read_rest(struct download_file *content, struct buf *block, struct error *error)
{
	struct range *rest = &content->rest;
	size_t wanted = min_size(rest->length, BODY_BLOCK_BYTES), before = block->len;
	bool has_size = content->size != DOWNLOAD_SIZE_UNKNOWN;
	int has_ended = 0;

	if (rest->offset < content->head.len) {
		buf_add(block, content->head.data + rest->offset,
		    min_size(wanted, content->head.len - rest->offset));
	} else if (wanted > 0) {
		if (content->is_pipe)
			poll(&(struct pollfd){content->fd, POLLIN, 0}, 1, PIPE_LOOK_MS);
		if (file_use_resume(&content->use, content->path, error) != 0)
			return -1;
		has_ended = has_size && lseek(content->fd, (off_t)rest->offset, SEEK_SET) < 0
		    ? error_sys(error, errno, "cannot read '%s'", content->path)
		    : read_more(content, block, wanted, error);
		file_use_unlock(&content->use);
	}
	if (has_ended > 0 && has_size)
		return error_set(
		    error, ERROR_ABORTED, "'%s' shrank while it was read", content->path);
	rest->offset += block->len - before;
	rest->length = has_ended ? 0 : rest->length - (block->len - before);
	return has_ended < 0 ? -1 : 0;
}

static ssize_t
send_rest(struct body_source *source, int socket, size_t most)
{
	struct download_file *content = container_of(source, struct download_file, source);
	struct range *rest = &content->rest;

	if (file_use_resume(&content->use, content->path, &(struct error){0}) != 0)
		return -1;
	ssize_t sent = sendfile(
	    socket, content->fd, &(off_t){(off_t)rest->offset}, min_size(rest->length, most));
	bool is_full = sent < 0 && errno == EAGAIN;
	file_use_unlock(&content->use);
	if (sent <= 0)
		return is_full ? 0 : -1;
	rest->offset += (uint64_t)sent;
	rest->length -= (uint64_t)sent;
	return rest->length > 0 ? sent : -1;
}

static int
fill(struct body_source *source, struct buf *block, struct error *error)
{
	struct download_file *content = container_of(source, struct download_file, source);
	struct range *rest = &content->rest;
	bool has_parts = content->ranges.count > 1;

	if (has_parts && rest->length == 0) {
		buf_printf(
		    block, "%s--%s", content->next_range > 0 ? "\r\n" : "", content->boundary);
		if (content->next_range == content->ranges.count) {
			buf_add_text(block, "--\r\n");
			return 0;
		}
		*rest = content->ranges.items[content->next_range++];
		buf_printf(block,
		    "\r\nContent-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64
		    "\r\nContent-Type: %s\r\n\r\n",
		    rest->offset, rest->offset + rest->length - 1, content->size, content->type);
	}
	return read_rest(content, block, error) != 0 ? -1 : has_parts || rest->length > 0;
}

static void
close_content(struct body_source *source)
{
	struct download_file *content = container_of(source, struct download_file, source);

	fd_close(&content->fd);
	file_use_end(&content->use);
	buf_free(&content->head);
	free(content);
}

struct download_file *
download_file_open(const char *path, bool wants_content, struct error *error)
{
	size_t size = strlen(path) + 1;
	struct download_file *content = xmalloc(sizeof *content + size);

	*content = (struct download_file){{fill, close_content, content->path, send_rest}, .fd = -1,
	    .size = DOWNLOAD_SIZE_UNKNOWN};
	memcpy(content->path, path, size);
	if (open_and_read_head(content, wants_content, error) != 0) {
		close_content(&content->source);
		return NULL;
	}
	file_use_unlock(&content->use);
	return content;
}
