/*
 * The file is two rings: a bit for each byte, set for stderr, and after those the bytes. Every
 * transfer begins a multiple of 8 bytes from the origin, so that its bits begin a byte. An upgrade
 * hands the file over as it is, so this layout must not change.
 */
#include "process/output_file.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "base/limits.h"
#include "base/temporary.h"

#define BITS_BYTES (PROCESS_OUTPUT_FILE_BYTES / 8)
#define WRITE_BYTES (256 * KIB)
#define READ_BYTES (64 * KIB)

static struct async_lock disk = ASYNC_LOCK_INIT(disk);
/* What all the files take. */
static _Atomic uint64_t disk_bytes;

static uint64_t
aligned(const struct output_file *file, uint64_t position)
{
	return position - (position - file->origin) % 8;
}

static uint64_t
size_on_disk(const struct output_file *file, uint64_t end)
{
	return min_size(end - file->origin, PROCESS_OUTPUT_FILE_BYTES) / 8 * 9;
}

static void
set_disk_bytes(struct output_file *file, uint64_t bytes)
{
	disk_bytes += bytes - file->disk_bytes;
	file->disk_bytes = bytes;
}

/* Not with O_TMPFILE, which gVisor lacks. A file in memory would defeat the budget. */
static int
open_on_disk(void)
{
	static const char *const places[] = {"/var/tmp/", "/tmp/", "/"};
	char path[32];

	for (size_t i = 0; i < countof(places); i++) {
		snprintf(path, sizeof path, "%s" TEMPORARY_TEMPLATE, places[i]);
		int fd = mkostemp(path, O_CLOEXEC);
		if (fd >= 0 && unlink(path) == 0 && !filesystem_has(fd, FILESYSTEM_IN_MEMORY) &&
		    !descriptor_is_in_reserve(fd))
			return fd;
		fd_close(&fd);
	}
	return -1;
}

/* Moves len bytes to or from the ring that takes up size bytes of the file after base. */
static bool
move_bytes(int fd, bool is_write, size_t base, size_t size, uint64_t place, char *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		size_t offset = (place + done) % size, count = min_size(len - done, size - offset);
		ssize_t moved = is_write ? pwrite(fd, data + done, count, (off_t)(base + offset))
					 : pread(fd, data + done, count, (off_t)(base + offset));

		if (moved <= 0)
			return false;
		done += (size_t)moved;
	}
	return true;
}

static bool
move_copy(const struct output_file *file, const struct output_file_transfer *transfer)
{
	const struct backlog_copy *copy = &transfer->copy;
	uint64_t place = transfer->position - file->origin;
	bool is_write = transfer == &file->writing;
	int fd = transfer->fd;

	return move_bytes(fd, is_write, BITS_BYTES, PROCESS_OUTPUT_FILE_BYTES, place, copy->data,
		   copy->len) &&
	    move_bytes(
		fd, is_write, 0, BITS_BYTES, place / 8, (char *)copy->stderr_bits, copy->len / 8);
}

static void
run_close(struct work *work)
{
	close(container_of(work, struct output_file, writing.work)->fd);
}

static void
on_closed(struct work *work)
{
	struct output_file *file = container_of(work, struct output_file, writing.work);

	set_disk_bytes(file, 0);
	async_lock_release(&disk);
	free(file);
}

/* Closing deletes it, which waits for a frozen filesystem as a write does. */
static void
begin_close(struct async_lock_waiter *turn)
{
	struct output_file *file = container_of(turn, struct output_file, turn);

	work_submit_in(WORK_LANE_PIPES, &file->writing.work, run_close, on_closed);
}

static void
close_when_idle(struct output_file *file)
{
	if (file->writing.work.is_pending || file->reading.work.is_pending)
		return;
	if (file->fd >= 0)
		async_lock_acquire(&disk, &file->turn, begin_close);
	else
		free(file);
}

static bool
may_grow_to(const struct output_file *file, uint64_t size)
{
	struct statfs filesystem;
	uint64_t used = disk_bytes;

	if (size == file->disk_bytes)
		return true;
	if (fstatfs(file->writing.fd, &filesystem) != 0)
		return false;
	uint64_t available = filesystem.f_bavail * (uint64_t)filesystem.f_bsize;
	return used + size - file->disk_bytes <= (available + used) / PROCESS_OUTPUT_SHARE_OF_DISK;
}

static void
run_write(struct work *work)
{
	struct output_file *file = container_of(work, struct output_file, writing.work);
	struct output_file_transfer *writing = &file->writing;

	if (file->writing.fd < 0)
		file->writing.fd = open_on_disk();
	writing->has_failed = file->writing.fd < 0 ||
	    !may_grow_to(file, size_on_disk(file, writing->position + writing->copy.len)) ||
	    !move_copy(file, writing);
}

static void
on_written(struct work *work)
{
	struct output_file *file = container_of(work, struct output_file, writing.work);

	file->fd = file->writing.fd;
	if (!file->writing.has_failed)
		file->end += file->write_len;
	file->write_len = 0;
	set_disk_bytes(file, size_on_disk(file, file->end));
	backlog_copy_free(&file->writing.copy);
	async_lock_release(&disk);
	if (file->events != NULL)
		file->events->on_written(file->context, file->writing.has_failed);
	else
		close_when_idle(file);
}

/* The copy is made only now, so that files which wait their turn take no memory. */
static void
begin_write(struct async_lock_waiter *turn)
{
	struct output_file *file = container_of(turn, struct output_file, turn);

	file->writing.position = file->end;
	file->writing.copy = backlog_copy_new(file->write_len);
	backlog_copy_range(&file->writing.copy, file->backlog, file->end, file->write_len);
	file->writing.fd = file->fd;
	work_submit_in(WORK_LANE_PIPES, &file->writing.work, run_write, on_written);
}

void
output_file_write(struct output_file *file, uint64_t wanted)
{
	uint64_t end = min_size(aligned(file, file->backlog->end),
	    min_size(aligned(file, wanted) + PROCESS_OUTPUT_FILE_BYTES, file->end + WRITE_BYTES));

	if (file->write_len > 0 || end <= file->end)
		return;
	if (end - file->start > PROCESS_OUTPUT_FILE_BYTES)
		file->start = end - PROCESS_OUTPUT_FILE_BYTES;
	file->write_len = end - file->end;
	async_lock_acquire(&disk, &file->turn, begin_write);
}

static void
run_read(struct work *work)
{
	struct output_file *file = container_of(work, struct output_file, reading.work);

	file->reading.has_failed = !move_copy(file, &file->reading);
}

static void
on_read(struct work *work)
{
	struct output_file *file = container_of(work, struct output_file, reading.work);
	struct output_file_transfer done = file->reading;

	if (file->events != NULL)
		file->events->on_read(
		    file->context, done.position, done.has_failed ? NULL : &done.copy);
	else
		close_when_idle(file);
	backlog_copy_free(&done.copy);
}

void
output_file_read(struct output_file *file, uint64_t position)
{
	struct output_file_transfer *reading = &file->reading;

	require(position >= file->start && position < file->end);
	if (reading->work.is_pending)
		return;
	reading->fd = file->fd;
	reading->position = aligned(file, position);
	size_t len = min_size(file->end - reading->position, READ_BYTES);
	reading->copy = backlog_copy_new(len);
	reading->copy.len = len;
	work_submit_in(WORK_LANE_PIPES, &reading->work, run_read, on_read);
}

struct output_file *
output_file_new(
    const struct backlog *backlog, const struct output_file_events *events, void *context)
{
	struct output_file *file = xmalloc(sizeof *file);

	*file = (struct output_file){
	    .fd = -1,
	    .origin = backlog->start,
	    .start = backlog->start,
	    .end = backlog->start,
	    .backlog = backlog,
	    .events = events,
	    .context = context,
	};
	return file;
}

void
output_file_adopt(struct output_file *file, int fd, uint64_t origin, uint64_t start, uint64_t end)
{
	file->fd = fd;
	file->origin = origin;
	file->start = start;
	file->end = end;
	set_disk_bytes(file, size_on_disk(file, end));
}

void
output_file_close(struct output_file *file)
{
	file->events = NULL;
	async_lock_cancel(&file->turn);
	close_when_idle(file);
}
