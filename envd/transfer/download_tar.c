#include "transfer/download_tar.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/table.h"
#include "base/temporary.h"
#include "fsutil/entry.h"
#include "fsutil/tar/tar.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/file_table.h"

/* About what a table and malloc add to each name. */
#define LINK_OVERHEAD_BYTES 100

struct archive {
	struct body_source source;
	struct accounts *accounts;
	download_tar_gap_fn *on_gap;
	struct walk *walk; /* NULL once it has ended */
	struct metadata metadata;
	struct table first_names; /* of files with several, by device and inode */
	size_t first_names_bytes;
	size_t held_bytes; /* of the budget: a file up to this size is read in one turn */

	/* The file whose content is being added. */
	const char *path;
	int fd;
	struct file_use use;
	uint64_t size, unread;
};

static void
close_file(struct archive *archive)
{
	fd_close(&archive->fd);
	file_use_end(&archive->use);
}

/* The entry that already holds this file's content, or NULL. */
static const char *
earlier_name(struct archive *archive, const char *name, const struct stat *status)
{
	/* With the time, since a file that is removed meanwhile can pass its number on. */
	const uint64_t key[] = {status->st_dev, status->st_ino, (uint64_t)status->st_mtim.tv_sec,
	    (uint64_t)status->st_mtim.tv_nsec};

	if (status->st_nlink < 2)
		return NULL;
	const char *earlier = table_get(&archive->first_names, key, sizeof key);
	if (earlier == NULL && archive->first_names_bytes < ARCHIVE_LINKS_BYTES) {
		table_put(&archive->first_names, key, sizeof key, xstrdup(name));
		archive->first_names_bytes += strlen(name) + LINK_OVERHEAD_BYTES;
	}
	return earlier;
}

/* The descriptor, unless it is -1, is where the metadata comes from. */
static uint64_t
add_header(struct archive *archive, struct tar_entry *entry, int fd, struct buf *block)
{
	struct id_text owner, group;

	if (fd >= 0)
		metadata_read(&archive->metadata, fd, NULL);
	else
		metadata_free(&archive->metadata);
	entry->metadata = &archive->metadata;
	entry->owner = accounts_owner_name(archive->accounts, entry->status->st_uid, &owner);
	entry->group = accounts_group_name(archive->accounts, entry->status->st_gid, &group);
	return tar_add_header(block, entry);
}

/* The header is made from the open file, so that it describes the content that follows. */
static int
add_file(
    struct archive *archive, const struct walk_entry *found, struct stat *status, struct buf *block)
{
	struct tar_entry entry = {.name = found->relative, .status = status};

	archive->fd = file_use_open(
	    &archive->use, found->directory, found->name, found->path, O_NOFOLLOW, status);
	/* One that is still arriving is left out, since a part of it would pass for the whole. */
	if (archive->fd < 0)
		return errno == ENXIO || errno == EINPROGRESS ? 0 : -1;
	if (S_ISREG(status->st_mode)) {
		entry.link = earlier_name(archive, found->relative, status);
		archive->path = found->path;
		archive->size = archive->unread = add_header(archive, &entry, archive->fd, block);
	}
	if (archive->unread == 0)
		close_file(archive);
	return 0;
}

static int
add_content(struct archive *archive, struct buf *block, struct error *error)
{
	size_t wanted = archive->size <= archive->held_bytes
	    ? archive->unread
	    : min_size(archive->unread, BODY_BLOCK_BYTES - block->len);

	if (file_use_resume(&archive->use, archive->path, error) != 0)
		return -1;
	ssize_t got = archive->fd >= 0 ? read(archive->fd, buf_reserve(block, wanted), wanted) : 0;
	if (got < 0)
		return error_sys(error, errno, "cannot read '%s'", archive->path);
	if (got > 0) {
		block->len += (size_t)got;
		archive->unread -= (uint64_t)got;
	} else {
		/* It has shrunk. Whatever it may grow again belongs to another version. */
		close_file(archive);
		tar_add_zeros(block, wanted);
		archive->unread -= wanted;
	}
	if (archive->unread == 0) {
		tar_add_zeros(block, tar_padding(archive->size));
		close_file(archive);
	}
	return 0;
}

/* Only a regular file is opened. A tar has no way to hold a socket. Returns -1 with errno. */
static int
add_leaf(struct archive *archive, const struct walk_entry *found, struct buf *block)
{
	struct stat status;
	struct tar_entry entry = {.name = found->relative, .status = &status};
	char target[PATH_MAX];

	if (fstatat(found->directory, found->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return -1;
	if (S_ISREG(status.st_mode))
		return add_file(archive, found, &status, block);
	if (S_ISDIR(status.st_mode) || S_ISSOCK(status.st_mode))
		return 0;
	if (S_ISLNK(status.st_mode)) {
		ssize_t len = readlinkat(found->directory, found->name, target, sizeof target - 1);

		if (len < 0)
			return errno == EINVAL ? 0 : -1;
		target[len] = '\0';
		entry.link = target;
	}
	add_header(archive, &entry, -1, block);
	return 0;
}

static int
add_entry(
    struct archive *archive, const struct walk_entry *found, struct buf *block, struct error *error)
{
	struct stat status;
	int fd = -1;

	if (found->type != DT_DIR) {
		if (add_leaf(archive, found, block) == 0)
			return 0;
	} else if ((fd = directory_open(found->directory, found->name)) >= 0 &&
	    fstat(fd, &status) == 0) {
		add_header(
		    archive, &(struct tar_entry){found->relative, .status = &status}, fd, block);
		return walk_enter_fd(archive->walk, fd, error) < 0 ? -1 : 0;
	}
	fd_close(&fd);
	return walk_is_gone(errno) ? 0 : error_sys(error, errno, "cannot read '%s'", found->path);
}

static int
add_next(struct archive *archive, struct buf *block, struct error *error)
{
	const struct walk_entry *found = walk_next(archive->walk);

	if (found == NULL) {
		int result = walk_close(archive->walk, error);

		archive->walk = NULL;
		tar_add_zeros(block, TAR_END_BYTES);
		return result;
	}
	if (found->leaving || temporary_is_in(found->name))
		return 0;
	for (size_t start = block->len; add_entry(archive, found, block, error) != 0;) {
		bool tries_again = walk_refresh(archive->walk, error->errnum);
		if (!tries_again && archive->on_gap == NULL)
			return -1;
		error->code = ERROR_NONE;
		if (!tries_again) {
			archive->on_gap(block, error->message);
			break;
		}
		block->len = start;
	}
	return 0;
}

static int
fill(struct body_source *source, struct buf *block, struct error *error)
{
	struct archive *archive = container_of(source, struct archive, source);

	/* A small file is read in one turn, so that no overwrite can come between. */
	while (archive->walk != NULL &&
	    (block->len < BODY_BLOCK_BYTES ||
		(archive->unread > 0 && archive->size <= archive->held_bytes))) {
		if ((archive->unread > 0 ? add_content : add_next)(archive, block, error) != 0)
			return -1;
	}
	file_use_unlock(&archive->use);
	return archive->walk != NULL;
}

static void
close_archive(struct body_source *source)
{
	struct archive *archive = container_of(source, struct archive, source);

	close_file(archive);
	if (archive->walk != NULL)
		walk_close(archive->walk, &(struct error){0});
	accounts_release(archive->accounts);
	metadata_free(&archive->metadata);
	table_free(&archive->first_names, free);
	budget_give(archive->held_bytes);
	free((char *)source->path);
	free(archive);
}

struct body_source *
download_tar_open(
    const char *path, struct accounts *accounts, download_tar_gap_fn *on_gap, struct error *error)
{
	struct walk *walk = walk_open(path, error);

	if (walk == NULL && error->errnum == ENOENT)
		entry_explain(ENOENT, path, error);
	else if (walk == NULL && error->errnum == ENOTDIR)
		error_set(error, ERROR_INVALID_ARGUMENT,
		    "path '%s' is not a directory, which format=tar needs", path);
	if (walk == NULL)
		return NULL;

	struct archive *archive = xmalloc(sizeof *archive);
	*archive = (struct archive){
	    .source = {fill, close_archive, .path = xstrdup(path)},
	    .accounts = accounts_hold(accounts),
	    .on_gap = on_gap,
	    .walk = walk,
	    .held_bytes =
		budget_is_ample() && budget_take(DOWNLOAD_HELD_BYTES) ? DOWNLOAD_HELD_BYTES : 0,
	    .fd = -1,
	};
	return &archive->source;
}
