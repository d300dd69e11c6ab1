#include "fsutil/overwrite.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "fsutil/copy.h"
#include "fsutil/entry.h"
#include "fsutil/overwrite_target.h"
#include "fsutil/stage.h"

enum overwrite_method {
	NEW_FILE,
	STAGED,
	IN_PLACE, /* for want of room to stage it */
	SPECIAL,  /* a device or a control, whose owner and attributes are left alone */
};

struct overwrite {
	struct overwrite_options options;
	struct overwrite_target target;
	enum overwrite_method method;
	int fd; /* an existing file is opened only when it is about to change */
	struct stage stage;
	/* Until there is too much, content is held in memory, so that a small file is one write. */
	bool is_flowing;
	bool has_metadata;
	char path[];
};

static int
cannot_write(const struct overwrite *file, struct error *error)
{
	return error_sys(error, errno, "cannot write '%s'", file->path);
}

static int
set_owner(struct overwrite *file, uid_t uid, gid_t gid, struct error *error)
{
	/* FAT and root-squashed NFS choose owners themselves. */
	if (fchown(file->fd, uid, gid) != 0 && errno != EPERM && errno != ENOTSUP &&
	    errno != ENOSYS)
		return error_sys(error, errno, "cannot set the owner of '%s'", file->path);
	return 0;
}

static int
set_metadata(struct overwrite *file, struct error *error)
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
set_new_attributes(struct overwrite *file, struct error *error)
{
	if (set_owner(file, file->options.uid, file->options.gid, error) != 0)
		return -1;
	return file->options.metadata->count > 0 ? set_metadata(file, error) : 0;
}

/* Changes both or neither. Setting an owner that is already right would clear the set-id bits. */
static int
replace_attributes(struct overwrite *file, struct error *error)
{
	const struct stat *old = &file->target.status;
	bool changes_hands = old->st_uid != file->options.uid || old->st_gid != file->options.gid;

	if (changes_hands && set_owner(file, file->options.uid, file->options.gid, error) != 0)
		return -1;
	if (set_metadata(file, error) == 0)
		return 0;
	if (changes_hands && fchown(file->fd, old->st_uid, old->st_gid) == 0)
		fchmod(file->fd, old->st_mode & 07777);
	return -1;
}

/* Without O_CREAT, which protected_regular refuses on another user's file in /tmp. */
static int
open_existing(struct overwrite *file, int flags, struct error *error)
{
	/* Without O_NONBLOCK, a pipe put in the file's place would hold the thread for ever. */
	file->fd = open(file->path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags);
	if (file->fd < 0 || fcntl(file->fd, F_SETFL, 0) != 0)
		return cannot_write(file, error);
	return 0;
}

static int
choose_method(struct overwrite *file, struct error *error)
{
	const struct stat *old = &file->target.status;
	uint64_t length = file->options.declared_length;
	struct statfs filesystem;

	if (faccessat(AT_FDCWD, file->path, W_OK, 0) != 0 && errno != ENOENT)
		return cannot_write(file, error);
	file->method = S_ISREG(old->st_mode) ? STAGED : SPECIAL;
	if (file->method == SPECIAL || statfs(file->path, &filesystem) != 0)
		return 0;

	uint64_t blocks = geteuid() == 0 ? filesystem.f_bfree : filesystem.f_bavail;
	uint64_t room = blocks * (uint64_t)filesystem.f_bsize;
	if (entry_is_on_pseudo_fs(&filesystem))
		file->method = SPECIAL;
	else if (filesystem.f_blocks > 0 && length > room &&
	    length - room <= (uint64_t)old->st_blocks * 512)
		file->method = IN_PLACE;
	return 0;
}

static void
end(struct overwrite *file, bool succeeded)
{
	/* While the file is open, no other can have its inode number. */
	overwrite_target_end(&file->target, succeeded);
	fd_close(&file->fd);
	stage_free(&file->stage);
	free(file);
}

struct overwrite *
overwrite_begin(const char *path, const struct overwrite_options *options, struct error *error)
{
	size_t size = strlen(path) + 1;
	struct overwrite *file = xmalloc(sizeof *file + size);

	*file = (struct overwrite){
	    .options = *options,
	    .target = {.path = file->path, .uid = options->uid, .gid = options->gid},
	    .method = NEW_FILE,
	    .stage = {.fd = -1},
	};
	memcpy(file->path, path, size);
	if (overwrite_target_find(&file->target, false, &file->fd, error) != 0 ||
	    (file->fd >= 0 ? set_new_attributes(file, error) : choose_method(file, error)) != 0) {
		end(file, false);
		return NULL;
	}
	return file;
}

static int
destination(const struct overwrite *file)
{
	return file->method == STAGED ? file->stage.fd : file->fd;
}

/* Opens the way for content, and writes what has been held. */
static int
start_flowing(struct overwrite *file, struct error *error)
{
	struct buf *held = &file->stage.held;

	if (file->is_flowing)
		return 0;
	if (file->method == STAGED && stage_open(&file->stage, file->path) != 0)
		return error_sys(error, errno, "cannot make a temporary file for '%s'", file->path);
	if ((file->method == IN_PLACE || file->method == SPECIAL) &&
	    open_existing(file, O_TRUNC, error) != 0)
		return -1;
	if (fd_write_all(destination(file), held->data, held->len) != 0)
		return cannot_write(file, error);
	buf_free(held);
	file->is_flowing = true;
	return 0;
}

int
overwrite_add(struct overwrite *file, struct span content, struct error *error)
{
	file->stage.size += content.len;
	if (!file->is_flowing && file->stage.size <= OVERWRITE_HELD_BYTES) {
		buf_add(&file->stage.held, content.data, content.len);
		return 0;
	}
	if (start_flowing(file, error) != 0)
		return -1;
	if (fd_write_all(destination(file), content.data, content.len) != 0)
		return cannot_write(file, error);
	return 0;
}

int
overwrite_add_file(struct overwrite *file, int fd, struct error *error)
{
	if (start_flowing(file, error) != 0)
		return -1;
	int64_t copied = copy_bytes(fd, destination(file), COPY_TO_END);
	if (copied < 0)
		return cannot_write(file, error);
	file->stage.size += (uint64_t)copied;
	return 0;
}

/* Whatever can fail for want of space comes before the first old byte is touched. */
static int
replace_content(struct overwrite *file, struct error *error)
{
	struct stat *old = &file->target.status;
	uint64_t left;

	if (fstat(file->fd, old) != 0)
		return cannot_write(file, error);
	int result = stage_reserve(&file->stage, file->fd, old, &left) != 0
	    ? cannot_write(file, error)
	    : replace_attributes(file, error);
	if (result != 0)
		stage_unreserve(&file->stage, file->fd, old);
	else if (stage_copy(&file->stage, file->fd, old, left) != 0)
		result = cannot_write(file, error);
	return result;
}

/* The path is looked up afresh: its file may have been replaced or removed during the wait. */
static int
commit_staged(struct overwrite *file, struct error *error)
{
	struct keyed_lock lock;

	if (overwrite_target_find(&file->target, true, &file->fd, error) != 0 ||
	    (file->fd < 0 && open_existing(file, 0, error) != 0))
		return -1;
	overwrite_target_lock(&file->target, &lock);
	int result = replace_content(file, error);
	keyed_lock_release(&lock);
	return result;
}

static int
commit(struct overwrite *file, struct error *error)
{
	/* Content that is still in memory needs no room for a second copy. */
	if (file->method == STAGED || (file->method == IN_PLACE && !file->is_flowing))
		return commit_staged(file, error);
	if (start_flowing(file, error) != 0)
		return -1;
	if (file->method == IN_PLACE)
		return replace_attributes(file, error);
	if (file->method == SPECIAL || overwrite_target_keep(&file->target))
		return 0;

	/* Another writer took the name, which has left this file as good as a stage. */
	overwrite_target_end(&file->target, true);
	file->stage.fd = file->fd;
	return commit_staged(file, error);
}

int
overwrite_commit(struct overwrite *file, bool *has_metadata, struct error *error)
{
	int result = commit(file, error);

	if (result == 0) {
		if (close(file->fd) != 0)
			result = cannot_write(file, error);
		file->fd = -1;
	}
	*has_metadata = file->has_metadata;
	end(file, result == 0);
	return result;
}

void
overwrite_abandon(struct overwrite *file)
{
	if (file != NULL)
		end(file, false);
}
