#include "fsutil/write/file_writer.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "fsutil/entry.h"
#include "fsutil/write/content_lock.h"
#include "fsutil/write/copy.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/stage.h"

/* For a file whose handle goes stale. */
#define MOST_COPIES 8

enum file_writer_method {
	NEW_FILE,
	STAGED,
	IN_PLACE, /* for want of room to stage it */
	SPECIAL,  /* a device or a control, whose owner and attributes are left alone */
};

struct file_writer {
	struct file_writer_options options;
	struct write_target target;
	enum file_writer_method method;
	int fd; /* an existing file is opened only when it is about to change */
	struct stage stage;
	/* Until there is too much, content is held in memory, so that a small file is one write. */
	bool is_flowing;
	bool was_emptied, has_metadata;
	char path[];
};

static int
cannot_write(const struct file_writer *file, struct error *error)
{
	if (errno == ECANCELED && exit_hold_check(error) != 0)
		return -1;
	return error_sys(error, errno, "cannot write '%s'", file->path);
}

static int
set_owner(struct file_writer *file, struct error *error)
{
	if (fchown(file->fd, file->options.uid, file->options.gid) != 0 &&
	    metadata_owner_has_failed(errno))
		return error_sys(error, errno, "cannot set the owner of '%s'", file->path);
	return 0;
}

static int
set_mode(struct file_writer *file, struct error *error)
{
	if (file->options.has_mode && fchmod(file->fd, file->options.mode) != 0 &&
	    errno != ENOTSUP && errno != ENOSYS)
		return error_sys(error, errno, "cannot set the mode of '%s'", file->path);
	return 0;
}

static int
set_metadata(struct file_writer *file, struct error *error)
{
	struct metadata stored = {0};

	if (metadata_replace(file->options.metadata, file->fd, file->path, error) != 0)
		return -1;
	if (file->options.metadata->count > 0)
		metadata_read(&stored, file->fd);
	file->has_metadata = stored.count > 0;
	metadata_free(&stored);
	return 0;
}

/* Clients count on the one CHMOD event that this gives, so the owner is set even if it is right. */
static int
set_new_attributes(struct file_writer *file, struct error *error)
{
	if (set_owner(file, error) != 0 ||
	    (file->options.metadata->count > 0 && set_metadata(file, error) != 0))
		return -1;
	return set_mode(file, error);
}

static bool
changes_hands(const struct file_writer *file)
{
	const struct stat *old = &file->target.status;

	return old->st_uid != file->options.uid || old->st_gid != file->options.gid;
}

/* Changes all or none. Setting an owner that is already right would clear the set-id bits. */
static int
replace_attributes(struct file_writer *file, struct error *error)
{
	const struct stat *old = &file->target.status;

	if (changes_hands(file) && set_owner(file, error) != 0)
		return -1;
	if (set_mode(file, error) == 0 && set_metadata(file, error) == 0)
		return 0;
	if (changes_hands(file) ? fchown(file->fd, old->st_uid, old->st_gid) == 0
				: file->options.has_mode)
		fchmod(file->fd, old->st_mode & 07777);
	return -1;
}

/* Without O_CREAT, which protected_regular refuses on another user's file in /tmp. */
static int
open_existing(struct file_writer *file, int flags, bool takes_any)
{
	/* Without O_NONBLOCK, a pipe put in the file's place would hold the thread for ever. */
	flags |= O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	file->fd = name_open(AT_FDCWD, file->path, flags, &file->target.status, takes_any);
	if (file->fd >= 0 && fcntl(file->fd, F_SETFL, 0) != 0)
		fd_close(&file->fd);
	return file->fd < 0 ? -1 : 0;
}

/* Where a network filesystem or a bucket says whether the writes worked. */
static int
close_written(struct file_writer *file, struct error *error)
{
	int fd = file->fd;

	file->fd = -1;
	return close(fd) != 0 ? cannot_write(file, error) : 0;
}

static int
choose_method(struct file_writer *file, struct error *error)
{
	const struct stat *old = &file->target.status;
	uint64_t length = file->options.declared_length, room;
	struct statfs filesystem;

	if (faccessat(AT_FDCWD, file->path, W_OK, 0) != 0 && errno != ENOENT && errno != ETXTBSY)
		return cannot_write(file, error);
	if (!S_ISREG(old->st_mode) ||
	    (statfs(file->path, &filesystem) == 0 && entry_is_on_pseudo_fs(&filesystem)))
		file->method = SPECIAL;
	else if (length > OVERWRITE_HELD_BYTES && length > (room = stage_room(file->path)) &&
	    length - room <= (uint64_t)old->st_blocks * 512 && !stage_would_fit(file->path, length))
		file->method = IN_PLACE;
	else
		file->method = STAGED;
	return 0;
}

static void
unlock(struct file_writer *file)
{
	content_lock_release(file->target.lock);
	file->target.lock = NULL;
}

static void
end(struct file_writer *file, bool succeeded)
{
	write_target_end(&file->target, succeeded, &file->fd);
	unlock(file);
	stage_free(&file->stage);
	free(file);
}

struct file_writer *
file_writer_begin(const char *path, const struct file_writer_options *options, struct error *error)
{
	size_t size = strlen(path) + 1;
	struct file_writer *file = xmalloc(sizeof *file + size);

	*file = (struct file_writer){
	    .options = *options,
	    .target = {file->path, options->uid, options->gid,
		.mode = options->has_mode ? options->mode | S_IWUSR : 0666},
	    .method = NEW_FILE,
	    .fd = -1,
	    .stage = {.path = file->path, .fd = -1},
	};
	memcpy(file->path, path, size);
	int result = exit_hold_check(error);
	if (result == 0)
		result = write_target_find(&file->target, false, &file->fd, error);
	if (result == 0 && file->fd < 0) {
		result = choose_method(file, error);
	} else if (result == 0) {
		result = set_new_attributes(file, error);
		content_lock_unpin(file->target.lock);
	}
	if (result == 0)
		return file;
	end(file, false);
	return NULL;
}

/* Some content, or with a descriptor other than -1 the rest of that file. */
struct addition {
	struct span content;
	int fd;
	uint64_t expected_size;
};

static int
write_addition(struct file_writer *file, int to, const struct addition *addition)
{
	int64_t written = (int64_t)addition->content.len;

	if (addition->fd >= 0)
		written = copy_bytes_until_shutdown(addition->fd, to, COPY_TO_END);
	else if (fd_write_all(to, addition->content.data, addition->content.len) != 0)
		written = -1;
	if (written < 0)
		return -1;
	file->stage.size += (uint64_t)written;
	return 0;
}

/* When the stage's place fills up, the stage moves on and the addition is written again. */
static int
add_staged(struct file_writer *file, const struct addition *addition, struct error *error)
{
	struct stage *stage = &file->stage;
	off_t start = addition->fd >= 0 ? lseek(addition->fd, 0, SEEK_CUR) : 0;
	bool is_full = stage->fd < 0 || stage->size + addition->expected_size > stage->capacity;

	for (;; is_full = true) {
		if (is_full && stage_move(stage, addition->expected_size) != 0)
			return error_sys(error, errno,
			    errno == ENOSPC ? "cannot write '%s'"
					    : "cannot make a temporary file for '%s'",
			    file->path);
		if (write_addition(file, stage->fd, addition) == 0)
			return 0;
		if ((errno != ENOSPC && errno != EDQUOT) ||
		    (addition->fd >= 0 && lseek(addition->fd, start, SEEK_SET) < 0))
			return cannot_write(file, error);
	}
}

/* Writes to the file itself, beginning with what has been held. */
static int
add_directly(struct file_writer *file, const struct addition *addition, struct error *error)
{
	struct buf *held = &file->stage.held;
	int result = 0;

	if (file->method == IN_PLACE && file->target.lock == NULL)
		file->target.lock = content_lock_acquire(&file->target.status, CONTENT_STREAM);
	if (content_lock_pin(file->target.lock, error) != 0)
		return -1;
	if ((file->fd < 0 && open_existing(file, O_TRUNC, true) != 0) ||
	    fd_write_all(file->fd, held->data, held->len) != 0 ||
	    write_addition(file, file->fd, addition) != 0)
		result = cannot_write(file, error);
	content_lock_unpin(file->target.lock);
	buf_free(held);
	return result;
}

static int
add(struct file_writer *file, const struct addition *addition, struct error *error)
{
	if (exit_hold_check(error) != 0)
		return -1;
	file->is_flowing = true;
	return (file->method == STAGED ? add_staged : add_directly)(file, addition, error);
}

int
file_writer_add(struct file_writer *file, struct span content, struct error *error)
{
	if (file->is_flowing || file->stage.size + content.len > OVERWRITE_HELD_BYTES)
		return add(file, &(struct addition){content, -1, content.len}, error);
	buf_add(&file->stage.held, content.data, content.len);
	file->stage.size += content.len;
	return 0;
}

int
file_writer_add_file(struct file_writer *file, int fd, struct error *error)
{
	struct stat status = {0};

	fstat(fd, &status);
	return add(
	    file, &(struct addition){.fd = fd, .expected_size = (uint64_t)status.st_size}, error);
}

uint64_t
file_writer_size(const struct file_writer *file)
{
	return file->stage.size;
}

/* As install does, but the name never leads to less than a whole program. */
static int
replace_program(struct file_writer *file, struct error *error)
{
	char *real = realpath(file->path, NULL);

	if (real == NULL)
		return cannot_write(file, error);
	char *directory = xasprintf("%.*s", SPAN_ARG(path_parent(real)));
	struct write_target *copy = write_target_new_temporary(directory, &file->fd);
	int result = 0;

	if (!file->options.has_mode)
		file->options.mode =
		    file->target.status.st_mode & (changes_hands(file) ? 0777 : 07777);
	file->options.has_mode = true;
	if (copy == NULL || stage_prepare(&file->stage, file->fd, &copy->status) != 0 ||
	    stage_copy(&file->stage, file->fd) != 0)
		result = cannot_write(file, error);
	else if (set_new_attributes(file, error) != 0 || close_written(file, error) != 0)
		result = -1;
	else if (name_rename(AT_FDCWD, copy->path, AT_FDCWD, real) != 0)
		result = error_sys(error, errno, "cannot replace '%s'", file->path);
	write_target_free_temporary(&copy, &file->fd);
	free(directory);
	free(real);
	return result;
}

/* The path is looked up afresh, since its file may be replaced or removed during any wait. */
static int
open_in_turn(struct file_writer *file, struct error *error)
{
	for (int attempt = 1;; attempt++) {
		bool is_last = attempt == NAME_MOST_ATTEMPTS;

		unlock(file);
		if (write_target_find(&file->target, true, &file->fd, error) != 0)
			return -1;
		if (file->fd >= 0)
			return 0;
		file->target.lock = content_lock_acquire(&file->target.status, CONTENT_COPY);

		/* Some buckets open an existing file for writing only with O_TRUNC. */
		if (open_existing(file, 0, is_last) != 0 && (errno == EPERM || errno == ENOTSUP))
			file->was_emptied = open_existing(file, O_TRUNC, is_last) == 0;
		if (file->fd >= 0)
			return 0;
		if (is_last || (errno != ENOENT && errno != ESTALE))
			return cannot_write(file, error);
	}
}

/* Whatever can fail for want of space comes before the old content is given up. */
static int
replace_content(struct file_writer *file, struct error *error)
{
	const struct stat *old = &file->target.status;

	if (open_in_turn(file, error) != 0)
		return error->errnum == ETXTBSY ? replace_program(file, error) : -1;
	/* The wait for the turn may have used up the time that the copy needs. */
	if (!file->was_emptied && exit_hold_check(error) != 0)
		return -1;
	if ((stage_prepare(&file->stage, file->fd, old) != 0
		    ? cannot_write(file, error)
		    : replace_attributes(file, error)) != 0) {
		stage_unprepare(&file->stage, file->fd, old);
		return -1;
	}
	file->was_emptied = true;
	if (ftruncate(file->fd, 0) != 0 || stage_copy(&file->stage, file->fd) != 0)
		return cannot_write(file, error);
	return close_written(file, error);
}

static int
commit_staged(struct file_writer *file, struct error *error)
{
	struct error failure;

	for (int copies = 1;; copies++) {
		if (replace_content(file, &failure) == 0)
			return 0;
		if (failure.errnum != ESTALE || file->stage.is_spent || copies == MOST_COPIES) {
			*error = failure;
			return -1;
		}
		write_target_end(&file->target, false, &file->fd);
	}
}

static int
commit(struct file_writer *file, struct error *error)
{
	/* Content that is still in memory needs no room for a second copy. */
	if (file->method == STAGED || (file->method == IN_PLACE && !file->is_flowing))
		return commit_staged(file, error);
	if (add_directly(file, &(struct addition){.fd = -1}, error) != 0 ||
	    content_lock_pin(file->target.lock, error) != 0 ||
	    (file->method == IN_PLACE && replace_attributes(file, error) != 0))
		return -1;
	if (file->method != NEW_FILE || write_target_keep(&file->target))
		return close_written(file, error);

	/* Another writer took the name, which has left this file as good as a stage. */
	file->stage.fd = file->fd;
	file->fd = -1;
	write_target_end(&file->target, true, &file->fd);
	return commit_staged(file, error);
}

int
file_writer_commit(struct file_writer *file, bool *has_metadata, struct error *error)
{
	int result = commit(file, error);

	if (result == 0 && file->method != SPECIAL)
		result = write_target_check(&file->target, error);
	*has_metadata = file->has_metadata;
	end(file, result == 0);
	return result;
}

void
file_writer_abandon(struct file_writer *file)
{
	if (file != NULL)
		end(file, false);
}
