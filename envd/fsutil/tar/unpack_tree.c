#include "fsutil/tar/unpack_tree.h"

#include <isa-l/crc.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "fsutil/metadata.h"
#include "fsutil/parents.h"
#include "fsutil/tree/walk.h"

#define PARENT_MODE 0755
/* About what a table and malloc add to each name. */
#define NAME_OVERHEAD_BYTES 64

int
unpack_tree_set_owner(const struct unpack_tree *tree, int fd)
{
	return metadata_set_owner(fd, &tree->before, tree->uid, tree->gid);
}

static uint32_t
mark_of(struct span name)
{
	return crc32_gzip_refl(0, (const uint8_t *)name.data, name.len) %
	    (UNPACK_TREE_MARKS_BYTES * CHAR_BIT);
}

bool
unpack_tree_mark(struct unpack_tree *tree, struct span name)
{
	uint32_t mark = mark_of(name);

	tree->marks[mark / CHAR_BIT] |= (uint8_t)(1U << mark % CHAR_BIT);
	bool was_made = table_remove(&tree->unnamed, name.data, name.len) != NULL;
	tree->unnamed_bytes -= was_made ? name.len + NAME_OVERHEAD_BYTES : 0;
	return was_made;
}

int
unpack_tree_open_child(int parent, const char *name)
{
	int fd = directory_open(parent, name);
	char first;

	if (fd < 0 && errno == ENOTDIR)
		errno = readlinkat(parent, name, &first, 1) > 0 ? ELOOP : ENOTDIR;
	return fd;
}

/* Opens as much of the name as exists, and leaves in *rest the part that does not. */
static int
open_existing(const struct unpack_tree *tree, struct span *rest)
{
	int fd = openat(tree->top, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct buf component = {0};

	while (fd >= 0 && rest->len > 0) {
		struct span after = *rest, first = span_cut(&after, '/');

		component.len = 0;
		buf_add(&component, first.data, first.len);
		int child = unpack_tree_open_child(fd, buf_text(&component));
		if (child < 0 && errno == ENOENT)
			break;
		close(fd);
		fd = child;
		*rest = after;
	}
	buf_free(&component);
	return fd;
}

int
unpack_tree_open(const struct unpack_tree *tree, struct span name)
{
	int fd = open_existing(tree, &name);

	if (fd >= 0 && name.len > 0) {
		fd_close(&fd);
		errno = ENOENT;
	}
	return fd;
}

void
unpack_tree_leave(struct unpack_tree *tree)
{
	const struct stat *before = &tree->before;

	if (tree->is_to_be_put_back) {
		if ((before->st_mode & S_IWUSR) == 0)
			fchmod(tree->current, before->st_mode & 07777);
		futimens(
		    tree->current, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, before->st_mtim});
	}
	tree->is_to_be_put_back = false;
	fd_close(&tree->current);
}

static void
make_current(struct unpack_tree *tree, int fd, struct span name)
{
	uint32_t mark = mark_of(name);

	unpack_tree_leave(tree);
	tree->current = fd;
	tree->current_name.len = 0;
	buf_add(&tree->current_name, name.data, name.len);
	tree->is_to_be_put_back = fstat(fd, &tree->before) == 0 &&
	    (tree->marks[mark / CHAR_BIT] >> mark % CHAR_BIT & 1) != 0;
	if (tree->is_to_be_put_back && (tree->before.st_mode & S_IWUSR) == 0)
		fchmod(fd, (tree->before.st_mode & 07777) | S_IWUSR);
}

/* In the current directory; the whole name ends with it. Losing a race to another maker is fine. */
static int
make_parent(struct unpack_tree *tree, const char *whole_name, struct span component)
{
	size_t len = (size_t)(component.data + component.len - whole_name);
	char *name = xstrndup(component.data, component.len);
	bool is_made = mkdirat(tree->current, name, PARENT_MODE) == 0;
	int fd = is_made || errno == EEXIST ? unpack_tree_open_child(tree->current, name) : -1;

	if (fd >= 0 && is_made &&
	    (unpack_tree_set_owner(tree, fd) != 0 ||
		!metadata_accepts(fchmod(fd, PARENT_MODE | (tree->before.st_mode & S_ISGID)))))
		fd_close(&fd);
	if (is_made && tree->unnamed_bytes < ARCHIVE_LINKS_BYTES &&
	    table_put(&tree->unnamed, whole_name, len, tree) == NULL)
		tree->unnamed_bytes += len + NAME_OVERHEAD_BYTES;
	free(name);
	return fd;
}

static int
enter(struct unpack_tree *tree, struct span name)
{
	struct span rest = name;

	if (tree->current >= 0 && tree->current_name.len == name.len &&
	    memcmp(buf_text(&tree->current_name), name.data, name.len) == 0)
		return tree->current;
	unpack_tree_leave(tree);
	for (int fd = open_existing(tree, &rest); fd >= 0;
	     fd = make_parent(tree, name.data, span_cut(&rest, '/'))) {
		size_t reached = name.len - rest.len;

		/* Without the slash that precedes the rest. */
		make_current(
		    tree, fd, (struct span){name.data, reached - (reached > 0 && rest.len > 0)});
		if (rest.len == 0)
			return fd;
	}
	return -1;
}

/* An NFS server can forget the handle of a directory that still exists, the top one included. */
int
unpack_tree_enter(struct unpack_tree *tree, struct span name)
{
	int fd = enter(tree, name);
	struct stat status;

	if (fd >= 0 || errno != ESTALE)
		return fd;
	unpack_tree_leave(tree);
	fd_close(&tree->top);
	tree->top = open(tree->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (tree->top >= 0 && fstat(tree->top, &status) == 0 &&
	    file_is_same(&status, &tree->top_status))
		return enter(tree, name);
	fd_close(&tree->top);
	errno = ESTALE;
	return -1;
}

int
unpack_tree_open_top(struct unpack_tree *tree, struct error *error)
{
	if (tree->top >= 0)
		return 0;
	tree->has_made_top = parents_make_directory(tree->path, tree->uid, tree->gid, error) == 0;
	if (!tree->has_made_top && error->code != ERROR_ALREADY_EXISTS)
		return -1;
	error->code = ERROR_NONE;
	if ((tree->top = walk_open_root(tree->path, error)) < 0)
		return -1;
	if (fstat(tree->top, &tree->top_status) != 0)
		return error_sys(error, errno, "cannot open '%s'", tree->path);
	return 0;
}
