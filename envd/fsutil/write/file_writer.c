#include "fsutil/write/file_writer.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "base/limits.h"
#include "base/temporary.h"
#include "fsutil/write/copy.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/file_table.h"
#include "fsutil/write/waiting_content.h"
#include "fsutil/write/write_target.h"

#define MOST_COPIES 8
/* Without O_CREAT, which protected_regular refuses on another user's file in /tmp. */
#define OPEN_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

struct file_writer {
	struct file_writer_options options;
	struct write_target target; /* not open for as long as the content is to wait */
	/* What fits is held in memory even for an open file, so that a small one is one write. */
	struct waiting_content content;
	struct file_use name, use, disk;
	bool is_special, is_lost, was_emptied, has_metadata;
	struct error *error; /* of the call in progress */
};

static int
fail(struct file_writer *file)
{
	const char *unopenable = S_ISFIFO(file->target.status.st_mode)
	    ? "a pipe with no reader"
	    : "a socket or an absent device";

	if (errno == ECANCELED && exit_hold_check(file->error) != 0)
		return -1;
	if (errno != EISDIR && errno != ENXIO)
		return error_sys(file->error, errno, "cannot write '%s'", file->target.path);
	return error_set(file->error, ERROR_INVALID_ARGUMENT, "cannot write '%s': it is %s",
	    file->target.path, errno == EISDIR ? "a directory" : unopenable);
}

/* Changes all or none. Clients count on a new file's CHMOD event, even if its owner is right. */
static int
set_attributes(struct file_writer *file)
{
	const struct file_writer_options *options = &file->options;
	const struct stat *old = &file->target.status;
	/* Setting an owner that is already right would clear the set-id bits. */
	bool changes_hands = file->target.is_made || old->st_uid != options->uid;
	int fd = file->target.fd;
	struct stat directory;

	if (changes_hands &&
	    (fstat(file->target.directory, &directory) != 0 ||
		metadata_set_owner(fd, &directory, options->uid, options->gid) != 0))
		return fail(file);
	if (options->has_mode && fchmod(fd, options->mode) != 0 && errno != ENOTSUP &&
	    errno != ENOSYS) {
		fail(file);
	} else if ((file->target.is_made && options->metadata->count == 0) ||
	    metadata_replace(options->metadata, fd, file->target.path, file->error) == 0) {
		file->has_metadata = options->metadata->count > 0 && metadata_is_present(fd);
		return 0;
	}
	if (changes_hands ? fchown(fd, old->st_uid, old->st_gid) == 0 : options->has_mode)
		fchmod(fd, old->st_mode & 07777);
	return -1;
}

/*
 * The other writer may be waiting for a slow client, so this one does not wait for it. What the
 * other has written so far is set to wait, as for an overwrite, and the last to finish wins.
 */
static void
set_aside(struct file_writer *other, struct write_target *target)
{
	struct waiting_content *content = &other->content;
	const char *path = write_target_resolve(target);
	bool is_written = fd_close_written(&other->target.fd) == 0;

	/* Unless all of the content is still in memory, it has to move out of the file. */
	if (content->size > content->held.len &&
	    (!is_written || (content->fd = open(path, FILE_READ_FLAGS)) < 0 ||
		waiting_content_place(content, path, content->size, false) != 0)) {
		other->is_lost = true;
		fd_close(&content->fd);
	}
	write_target_close(&other->target, false);
}

/* With the lock, if the use has begun. */
static void
release(struct file_writer *file)
{
	if (file->use.record != NULL && file->use.record->arriving == file)
		file->use.record->arriving = NULL;
	file_use_end(&file->use);
	file_use_end(&file->disk);
}

/* Gives back the room beyond the file's end. One that still has its old content keeps its time. */
static void
unreserve(const struct file_writer *file)
{
	int fd = file->target.fd;

	if (fd >= 0 && (file->was_emptied || file->content.has_reserved) &&
	    ftruncate(fd, lseek(fd, 0, SEEK_END)) == 0 && !file->was_emptied)
		futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, file->target.status.st_mtim});
}

static void
end(struct file_writer *file, bool has_succeeded)
{
	unreserve(file);
	write_target_close(&file->target, has_succeeded);
	parents_end(&file->target.parents, has_succeeded);
	release(file);
	file_use_end(&file->name);
	waiting_content_free(&file->content);
	fd_close(&file->target.directory);
	free(file->target.path);
	free(file);
}

/* Makes or finds the file. Locks it for this writer alone if it is new, or is to change now. */
static int
claim(struct file_writer *file, bool changes_now)
{
	struct write_target *target = &file->target;
	mode_t mode = file->options.has_mode ? file->options.mode | S_IWUSR : 0666;

	file_use_lock(&file->name, true);
	for (;;) {
		release(file);
		if (write_target_find(target, file->options.uid, file->options.gid, mode) != 0)
			return fail(file);
		if (!target->is_made && !changes_now)
			return 0;
		file_use_inode(&file->use, target->status.st_dev, target->status.st_ino, true);
		struct file_writer *other = file->use.record->arriving;
		file->use.record->arriving = file;
		if (other != NULL)
			set_aside(other, target);
		/* A writer that came by another path may have filled the new file first. */
		else if (!target->is_made || lseek(target->fd, 0, SEEK_END) <= 0)
			return 0;
		write_target_close(target, true);
	}
}

/* Opens a pipe, a device or one of the kernel's files, none of which has content to protect. */
static int
open_if_special(struct file_writer *file)
{
	struct write_target *target = &file->target;
	bool may_be_control = target->status.st_blocks == 0;
	int fd = may_be_control ? openat(target->directory, target->name, O_PATH | O_CLOEXEC) : -1;

	file->is_special =
	    !S_ISREG(target->status.st_mode) || filesystem_has(fd, FILESYSTEM_OF_CONTROLS);
	fd_close(&fd);
	if (!file->is_special)
		return 0;
	file_use_end(&file->name);
	if (S_ISFIFO(target->status.st_mode))
		file->content.capacity = 0; /* its reader gets each byte as it comes */
	target->fd = openat(target->directory, target->name, OPEN_FLAGS | O_TRUNC);
	return target->fd < 0 ? fail(file) : 0;
}

struct file_writer *
file_writer_begin(const char *path, const struct file_writer_options *options, struct error *error)
{
	struct file_writer *file = xmalloc(sizeof *file);

	*file = (struct file_writer){*options, {xstrdup(path), .directory = -1, .fd = -1},
	    .content = {.fd = -1, .capacity = OVERWRITE_HELD_BYTES}, .error = error};
	file_use_name(&file->name, span_of(path), true);
	if (exit_hold_check(error) == 0 && claim(file, false) == 0 &&
	    (file->target.is_made ? set_attributes(file) : open_if_special(file)) == 0)
		return file;
	end(file, false);
	return NULL;
}

void
file_writer_pause(struct file_writer *file)
{
	file_use_end(&file->disk);
	file_use_unlock(&file->use);
	file_use_unlock(&file->name);
}

/* Only a writer that has its file open keeps others from it. */
static int
resume(struct file_writer *file, struct error *error)
{
	file->error = error;
	if (file->use.record != NULL)
		file_use_lock(&file->name, true);
	file_use_lock(&file->use, true);
	if (file->target.fd < 0) {
		release(file);
		file_writer_pause(file);
	}
	if (file->is_lost)
		return error_set(error, ERROR_ABORTED, "'%s' was overwritten", file->target.path);
	return exit_hold_check(error);
}

/*
 * Writes the content to the file, which is left open with room for the size. Whatever can fail for
 * want of space comes before the old content is given up.
 */
static int
overwrite(struct file_writer *file, uint64_t size)
{
	struct waiting_content *content = &file->content;
	struct write_target *target = &file->target;
	bool is_large = size > OVERWRITE_HELD_BYTES;

	if (waiting_content_finish(content) != 0)
		return fail(file);
	if (claim(file, true) != 0)
		return -1;
	if (!target->is_made)
		target->fd = openat(target->directory, target->name, OPEN_FLAGS);
	/* Some buckets open an existing file for writing only with O_TRUNC. */
	if (target->fd < 0 && (errno == EPERM || errno == ENOTSUP)) {
		file->was_emptied = true;
		target->fd = openat(target->directory, target->name, OPEN_FLAGS | O_TRUNC);
	}
	if (target->fd >= 0 && is_large && !filesystem_has(target->fd, FILESYSTEM_CAN_HANG))
		file_use_inode(&file->disk, target->status.st_dev, FILE_TABLE_DISK, true);
	/* During the wait for those locks the file may have changed, and an exit may have begun. */
	if (target->fd < 0 || fstat(target->fd, &target->status) != 0)
		return fail(file);
	if (!S_ISREG(target->status.st_mode))
		return error_set(file->error, ERROR_ABORTED, "'%s' was replaced", target->path);
	if (!file->was_emptied && exit_hold_check(file->error) != 0)
		return -1;
	if (waiting_content_reserve(content, target->fd, size, &target->status) != 0)
		return fail(file);
	if (set_attributes(file) != 0)
		return -1;
	file->use.record->version++;
	file->was_emptied = true;
	if (ftruncate(target->fd, 0) != 0)
		return fail(file);
	/* Emptying the file gave up its room. Until it has that back, large uploads wait. */
	if (is_large && fallocate(target->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) == 0)
		file_use_end(&file->disk);
	return waiting_content_copy(content, target->fd) != 0 ? fail(file) : 0;
}

/* Finds a place on a disk for content that is to wait, and is about to grow to a size. */
static int
make_room(struct file_writer *file, uint64_t size)
{
	struct waiting_content *content = &file->content;
	uint64_t whole = max_size(file->options.declared_length, size);
	uint64_t growth = whole - min_size(whole, (uint64_t)file->target.status.st_blocks * 512);
	bool is_known = file->options.declared_length >= size;
	const char *path = write_target_resolve(&file->target);

	/* The client need not send it all to learn of this. */
	if (access(path, W_OK) != 0 && (errno == EACCES || errno == EPERM || errno == EROFS))
		return fail(file);
	if (waiting_content_place(content, path, whole, is_known) == 0)
		return 0;
	/* With nowhere to wait, it goes straight to the file. */
	if (content->fd < 0 &&
	    (errno == EACCES || (errno == ENOSPC && is_known && growth <= filesystem_room(path)))) {
		int result = overwrite(file, whole);

		buf_free(&content->held);
		return result;
	}
	/* The declared length may be that of many files. */
	return waiting_content_place(content, path, size, false) != 0 ? fail(file) : 0;
}

/* Writes what is held, and then what file_writer_add was given. */
static int
write_out(struct file_writer *file, struct span bytes, int from)
{
	struct waiting_content *content = &file->content;
	struct stat source = {0};

	if (from >= 0)
		fstat(from, &source);
	uint64_t size = content->size + bytes.len + (uint64_t)source.st_size;
	if (file->target.fd < 0 && (content->fd < 0 || size > content->capacity) &&
	    make_room(file, size) != 0)
		return -1;
	int to = file->target.fd >= 0 ? file->target.fd : content->fd;
	/* A large write must not take the room that an overwrite has just freed for itself. */
	if (!file->is_special && size > OVERWRITE_HELD_BYTES)
		file_use_inode(&file->disk, file->target.status.st_dev, FILE_TABLE_DISK, false);
	bool is_written =
	    fd_write_waiting(to, buf_span(&content->held)) == 0 && fd_write_waiting(to, bytes) == 0;
	/* A copy does not keep that lock, since its source may never answer. */
	file_use_end(&file->disk);
	int64_t copied = is_written && from >= 0 ? copy_bytes(from, to, COPY_TO_END, true) : 0;
	if (!is_written || copied < 0)
		return fail(file);
	buf_free(&content->held);
	content->size += bytes.len + (uint64_t)copied;
	return 0;
}

int
file_writer_add(struct file_writer *file, struct span bytes, int from, struct error *error)
{
	struct waiting_content *content = &file->content;

	if (resume(file, error) != 0)
		return -1;
	bool is_all_held = content->fd < 0 && content->size == content->held.len;
	if (from >= 0 || !is_all_held || content->size + bytes.len > content->capacity)
		return write_out(file, bytes, from);
	buf_add(&content->held, bytes.data, bytes.len);
	content->size += bytes.len;
	return 0;
}

/* Where a network filesystem or a bucket says whether the writes worked. */
static int
close_written(struct file_writer *file)
{
	return fd_close_written(&file->target.fd) != 0 ? fail(file) : 0;
}

/* For a running program, which cannot be written, and for a file that has lost its room. */
static int
take_name(struct file_writer *file)
{
	struct write_target *target = &file->target;
	const struct stat *old = &target->status;
	char temporary[TEMPORARY_NAME_BYTES], own[FD_PATH_BYTES];

	if (!file->options.has_mode)
		file->options.mode =
		    old->st_mode & (old->st_uid == file->options.uid ? 07777 : 0777);
	file->options.has_mode = true;
	write_target_resolve(target);
	fd_close(&target->fd);
	snprintf(own, sizeof own, FD_PATH, file->content.fd);
	temporary_choose_name(temporary);
	/* With no room for a copy, the waiting file itself has to serve. */
	bool is_linked = file->was_emptied &&
	    linkat(AT_FDCWD, own, target->directory, temporary, AT_SYMLINK_FOLLOW) == 0;
	target->fd = is_linked
	    ? fcntl(file->content.fd, F_DUPFD_CLOEXEC, 0)
	    : openat(target->directory, temporary, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
	bool is_like_old = target->fd >= 0 &&
	    (is_linked || waiting_content_copy(&file->content, target->fd) == 0) &&
	    metadata_set_owner(target->fd, old, old->st_uid, old->st_gid) == 0;
	int result = is_like_old ? set_attributes(file) : fail(file);
	if (result == 0 &&
	    (fd_close_written(&target->fd) != 0 ||
		renameat(target->directory, temporary, target->directory, target->name) != 0))
		result = fail(file);
	if (result != 0)
		unlinkat(target->directory, temporary, 0);
	return result;
}

static int
commit(struct file_writer *file)
{
	struct write_target *target = &file->target;

	if (target->fd >= 0) {
		if (!file->is_special && write_target_is_removed(target))
			return error_set(file->error, ERROR_ABORTED,
			    "'%s' was removed during its upload", target->path);
		if (write_out(file, span_of(""), -1) != 0)
			return -1;
		/* A file written in place has had room reserved for the rest of the body. */
		unreserve(file);
		return close_written(file);
	}
	/* The file may be removed at any step, and an NFS server may forget its handle. */
	for (int copies = 0; copies < MOST_COPIES; copies++) {
		if (overwrite(file, file->content.size) == 0 && close_written(file) == 0)
			return 0;
		/* Content that is spent allows no second try. */
		int errnum = file->content.is_spent ? 0 : file->error->errnum;
		if (errnum == ETXTBSY || (errnum == ENOSPC && file->was_emptied))
			return take_name(file);
		if (errnum != ESTALE && errnum != ENOENT)
			break;
		write_target_close(target, false);
	}
	return -1;
}

int
file_writer_commit(struct file_writer *file, bool *has_metadata, struct error *error)
{
	int result = resume(file, error) != 0 ? -1 : commit(file);

	/* A failure may have been got past. */
	if (result == 0)
		error->code = ERROR_NONE;
	*has_metadata = file->has_metadata;
	end(file, result == 0);
	return result;
}

void
file_writer_abandon(struct file_writer *file)
{
	resume(file, &(struct error){0});
	end(file, false);
}
