/*
 * An entry is made under its own name if that is free and all of it is at hand. Otherwise it is
 * made under a temporary name beside that, and renamed when it is whole.
 */
#include "fsutil/tar/unpack.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "base/path.h"
#include "base/temporary.h"
#include "fsutil/tar/tar_reader.h"
#include "fsutil/tar/unpack_tree.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/file_table.h"

/* No set-id bits. */
#define KEPT_MODE 01777

/* A name of the archive in the form that the tree takes. */
struct unpack_name {
	struct buf text;
	struct span parent;
	const char *base; /* empty for the top directory */
};

struct unpack {
	struct tar_reader *reader;
	struct unpack_totals *totals;
	char temporary[TEMPORARY_NAME_BYTES];

	const struct tar_member *member;
	struct unpack_name name, link;
	const char *made;        /* the name that the entry has while it is unfinished */
	int directory;           /* where that is, once it has waited for a piece; or -1 */
	int fd;                  /* a file's */
	struct file_use in_turn; /* of the entry's own name, while that changes */
	uint64_t position;

	struct unpack_tree tree;
};

static int
refuse(const struct unpack *unpack, const char *problem, struct error *error)
{
	return error_set(
	    error, ERROR_INVALID_ARGUMENT, "cannot unpack '%s': %s", unpack->member->name, problem);
}

static int
fail(const struct unpack *unpack, struct error *error)
{
	if (errno == ELOOP)
		return refuse(unpack, "a symbolic link is in the way, and none is followed", error);
	if (errno == ENOTDIR)
		return refuse(unpack, "a file is in the way of a directory", error);
	if (errno == EISDIR)
		return refuse(unpack, "a directory is in the way", error);
	return error_sys(error, errno, "cannot unpack '%s'", unpack->member->name);
}

/* False if the name could lead out of the directory. */
static bool
clean_name(struct unpack_name *name, const char *given)
{
	size_t base = 0;

	name->text.len = 0;
	for (struct span rest = span_of(given); rest.len > 0;) {
		struct span component = span_cut(&rest, '/');

		if (span_is(component, ".."))
			return false;
		if (component.len == 0 || span_is(component, "."))
			continue;
		if (name->text.len > 0)
			buf_add_char(&name->text, '/');
		base = name->text.len;
		buf_add(&name->text, component.data, component.len);
	}
	name->base = buf_text(&name->text) + base;
	name->parent = (struct span){name->base - base, base > 0 ? base - 1 : 0};
	/* Python's tarfile calls the top "/" if it is told to give it no name. */
	return given[0] != '/' || name->text.len == 0;
}

static int
set_attributes(const struct unpack *unpack, int fd, struct error *error)
{
	const struct tar_member *member = unpack->member;
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, member->mtime};
	mode_t inherited = S_ISDIR(member->mode) ? unpack->tree.before.st_mode & S_ISGID : 0;

	if (member->metadata.count > 0 &&
	    metadata_replace(&member->metadata, fd, member->name, error) != 0)
		return -1;
	if (unpack_tree_set_owner(&unpack->tree, fd) != 0 ||
	    !metadata_accepts(fchmod(fd, (member->mode & KEPT_MODE) | inherited)) ||
	    !metadata_accepts(futimens(fd, times)))
		return fail(unpack, error);
	return 0;
}

static int
make_directory(struct unpack *unpack, struct error *error)
{
	const struct unpack_name *name = &unpack->name;
	bool is_top = name->text.len == 0;

	if (is_top && !unpack->tree.has_made_top)
		return 0;
	int parent = unpack_tree_enter(&unpack->tree, name->parent);
	bool is_new = parent >= 0 && (is_top || mkdirat(parent, name->base, S_IRWXU) == 0);
	if (parent < 0 || (!is_new && errno != EEXIST))
		return fail(unpack, error);
	int fd = unpack_tree_open_child(parent, is_top ? "." : name->base), result = 0;
	if (fd < 0)
		return fail(unpack, error);
	if (is_top)
		unpack_tree_leave(&unpack->tree);
	/* An archive that names tmp/ must not make the /tmp that exists its owner's. */
	if (unpack_tree_mark(&unpack->tree, buf_span(&name->text)) || is_new)
		result = set_attributes(unpack, fd, error);
	else
		futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, unpack->member->mtime});
	close(fd);
	return result;
}

static int
make_hard_link(const struct unpack *unpack, int parent, const char *name)
{
	int from = unpack_tree_open(&unpack->tree, unpack->link.parent);
	struct stat status;
	int result =
	    from >= 0 ? fstatat(from, unpack->link.base, &status, AT_SYMLINK_NOFOLLOW) : -1;

	/* What was there before may be of a kind that is never made. */
	if (result == 0 &&
	    (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode) ||
		(status.st_mode & (S_ISUID | S_ISGID)) != 0)) {
		errno = EPERM;
		result = -1;
	}
	if (result == 0)
		result = linkat(from, unpack->link.base, parent, name, 0);
	fd_close(&from);
	return result;
}

/* Returns -1 with errno, which is EEXIST if the name is taken. */
static int
make_as(struct unpack *unpack, int parent, const char *name)
{
	const struct tar_member *member = unpack->member;

	unpack->made = name;
	if (S_ISLNK(member->mode))
		return symlinkat(member->link, parent, name);
	if (S_ISFIFO(member->mode))
		return mkfifoat(parent, name, S_IRUSR | S_IWUSR);
	if (member->link != NULL)
		return make_hard_link(unpack, parent, name);
	unpack->position = 0;
	unpack->fd =
	    openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return unpack->fd >= 0 ? 0 : -1;
}

/* Keeps downloads and uploads from the entry's name until it is finished. */
static void
take_turn(struct unpack *unpack)
{
	if (unpack->in_turn.is_locked)
		return;
	char *path = path_join(unpack->tree.path, buf_text(&unpack->name.text));
	file_use_name(&unpack->in_turn, span_of(path), true);
	free(path);
}

static int
make(struct unpack *unpack, bool is_at_hand, struct error *error)
{
	int parent = unpack_tree_enter(&unpack->tree, unpack->name.parent);

	if (parent < 0)
		return fail(unpack, error);
	if (is_at_hand)
		take_turn(unpack);
	int result = is_at_hand ? make_as(unpack, parent, unpack->name.base) : -1;
	if (result != 0 && (!is_at_hand || errno == EEXIST))
		result = make_as(unpack, parent, unpack->temporary);
	if (result == 0)
		return 0;
	unpack->made = NULL;
	if (unpack->member->link == NULL || errno == ELOOP)
		return fail(unpack, error);
	return error_sys(error, errno, "cannot unpack '%s' as a link to '%s'", unpack->member->name,
	    unpack->member->link);
}

/* By descriptor, and only if the name still has what was just made: another file is not ours. */
static int
finish_link_or_pipe(struct unpack *unpack, int parent, struct error *error)
{
	const struct tar_member *member = unpack->member;
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, member->mtime};
	struct stat status;

	unpack->fd = openat(parent, unpack->made,
	    (S_ISLNK(member->mode) ? O_PATH : O_RDONLY | O_NONBLOCK | O_NOCTTY) | O_NOFOLLOW |
		O_CLOEXEC);
	if (unpack->fd < 0 || fstat(unpack->fd, &status) != 0)
		return fail(unpack, error);
	if (((status.st_mode ^ member->mode) & S_IFMT) != 0 || status.st_nlink > 1)
		return refuse(unpack, "another program has replaced it", error);
	if (S_ISFIFO(member->mode))
		return set_attributes(unpack, unpack->fd, error);
	if (filesystem_has(parent, FILESYSTEM_FOLLOWS_LINKS))
		return 0;
	utimensat(parent, unpack->made, times, AT_SYMLINK_NOFOLLOW);
	return unpack_tree_set_owner(&unpack->tree, unpack->fd) != 0 ? fail(unpack, error) : 0;
}

/* The directory is looked up afresh, in case it has been moved while the content arrived. */
static int
finish(struct unpack *unpack, struct error *error)
{
	const struct tar_member *member = unpack->member;
	int parent = unpack_tree_enter(&unpack->tree, unpack->name.parent);
	bool is_hard_link = S_ISREG(member->mode) && member->link != NULL;

	if (parent < 0)
		return fail(unpack, error);
	/* A sparse file may end in a hole. */
	if (unpack->position < member->size && ftruncate(unpack->fd, (off_t)member->size) != 0)
		return fail(unpack, error);
	if (!is_hard_link &&
	    (S_ISREG(member->mode) ? set_attributes(unpack, unpack->fd, error)
				   : finish_link_or_pipe(unpack, parent, error)) != 0)
		return -1;
	/* A network filesystem reports a full disk only now. */
	if (fd_close_written(&unpack->fd) != 0)
		return fail(unpack, error);
	if (unpack->made == unpack->temporary) {
		take_turn(unpack);
		if (renameat(parent, unpack->temporary, parent, unpack->name.base) != 0)
			return fail(unpack, error);
		/* A rename between two names of one file leaves both. */
		if (is_hard_link)
			unlinkat(parent, unpack->temporary, 0);
	}
	unpack->made = NULL;
	fd_close(&unpack->directory);
	file_use_end(&unpack->in_turn);
	return 0;
}

static int
on_begin(void *context, const struct tar_member *member, struct error *error)
{
	struct unpack *unpack = context;

	unpack->member = member;
	if (!clean_name(&unpack->name, member->name))
		return refuse(unpack, "a name may not be absolute or have '..' in it", error);
	if (unpack->name.text.len == 0 && !S_ISDIR(member->mode))
		return refuse(unpack, "it has no name", error);
	if (S_ISREG(member->mode) && member->link != NULL &&
	    !clean_name(&unpack->link, member->link))
		return refuse(unpack, "a hard link may not be absolute or have '..' in it", error);
	/* Not before the first entry, so that a body that is no archive makes nothing. */
	return exit_hold_check(error) != 0 ? -1 : unpack_tree_open_top(&unpack->tree, error);
}

static int
on_content(void *context, uint64_t offset, struct span content, struct error *error)
{
	struct unpack *unpack = context;

	if (unpack->made == NULL && make(unpack, content.len == unpack->member->size, error) != 0)
		return -1;
	if ((offset != unpack->position && lseek(unpack->fd, (off_t)offset, SEEK_SET) < 0) ||
	    fd_write_all(unpack->fd, content.data, content.len) != 0)
		return fail(unpack, error);
	unpack->position = offset + content.len;
	unpack->totals->bytes += content.len;
	return 0;
}

static int
on_end(void *context, struct error *error)
{
	struct unpack *unpack = context;
	mode_t mode = unpack->member->mode;

	if (S_ISCHR(mode) || S_ISBLK(mode)) {
		unpack->totals->skipped++;
		return 0;
	}
	if (S_ISDIR(mode) ? make_directory(unpack, error) != 0
			  : (unpack->made == NULL && make(unpack, true, error) != 0) ||
		    finish(unpack, error) != 0)
		return -1;
	unpack->totals->entries++;
	return 0;
}

static void
on_global(void *context, struct span record)
{
	span_cut(&record, ' ');
	if (span_skip_prefix(&record, "comment="))
		((struct unpack *)context)->totals->on_comment(span_trim(record));
}

struct unpack *
unpack_new(const char *path, uid_t uid, gid_t gid, struct unpack_totals *totals)
{
	static const struct tar_handler plain = {on_begin, on_content, on_end, NULL};
	static const struct tar_handler commented = {on_begin, on_content, on_end, on_global};
	struct unpack *unpack = xcalloc(1, sizeof *unpack);

	unpack->tree.path = xstrdup(path);
	unpack->reader = tar_reader_new(totals->on_comment != NULL ? &commented : &plain, unpack);
	unpack->totals = totals;
	temporary_choose_name(unpack->temporary);
	unpack->tree.uid = uid;
	unpack->tree.gid = gid;
	unpack->tree.top = unpack->tree.current = unpack->directory = unpack->fd = -1;
	return unpack;
}

static void
take_back(struct unpack *unpack)
{
	fd_close(&unpack->fd);
	if (unpack->made != NULL)
		unlinkat(unpack->directory >= 0 ? unpack->directory : unpack->tree.current,
		    unpack->made, 0);
	unpack->made = NULL;
	fd_close(&unpack->directory);
}

int
unpack_add(struct unpack *unpack, struct span piece, struct error *error)
{
	int result = tar_reader_add(unpack->reader, piece, error);

	if (result == 0 && unpack->made != NULL && unpack->directory < 0 &&
	    (unpack->directory = fcntl(unpack->tree.current, F_DUPFD_CLOEXEC, 0)) < 0)
		result = fail(unpack, error);
	if (result != 0)
		take_back(unpack);
	file_use_end(&unpack->in_turn);
	/* The next piece may be long in coming, and the directory elsewhere by then. */
	unpack_tree_leave(&unpack->tree);
	return result;
}

int
unpack_finish(struct unpack *unpack, struct error *error)
{
	return tar_reader_finish(unpack->reader, error) != 0
	    ? -1
	    : unpack_tree_open_top(&unpack->tree, error);
}

void
unpack_free(struct unpack *unpack)
{
	if (unpack == NULL)
		return;
	take_back(unpack);
	table_free(&unpack->tree.unnamed, NULL);
	fd_close(&unpack->tree.top);
	buf_free(&unpack->tree.current_name);
	buf_free(&unpack->name.text);
	buf_free(&unpack->link.text);
	tar_reader_free(unpack->reader);
	free(unpack->tree.path);
	free(unpack);
}
