#include "base/path.h"

#include "base/alloc.h"

static size_t
add_components(char *clean, size_t len, struct span path)
{
	while (path.len > 0) {
		struct span component = span_cut(&path, '/');

		if (span_is(component, "..")) {
			while (len > 0 && clean[--len] != '/')
				continue;
		} else if (component.len > 0 && !span_is(component, ".")) {
			clean[len++] = '/';
			memcpy(clean + len, component.data, component.len);
			len += component.len;
		}
	}
	return len;
}

char *
path_join(const char *directory, const char *name)
{
	char *clean = xmalloc(strlen(directory) + strlen(name) + sizeof "//");
	size_t len = add_components(clean, 0, span_of(directory));

	len = add_components(clean, len, span_of(name));
	if (len == 0)
		clean[len++] = '/';
	clean[len] = '\0';
	return clean;
}

static struct span
without_end_slashes(struct span path)
{
	while (path.len > 1 && path.data[path.len - 1] == '/')
		path.len--;
	return path;
}

struct span
path_base(const char *path)
{
	struct span base = without_end_slashes(span_of(path));
	const char *slash = memrchr(base.data, '/', base.len);

	if (slash != NULL && base.len > 1)
		span_advance(&base, (size_t)(slash + 1 - base.data));
	return base;
}

struct span
path_parent(const char *path)
{
	size_t len = (size_t)(path_base(path).data - path);

	if (len == 0)
		return span_of(path[0] == '/' ? "/" : ".");
	return without_end_slashes((struct span){path, len});
}

char *
path_parent_copy(const char *path)
{
	struct span parent = path_parent(path);

	return xstrndup(parent.data, parent.len);
}
