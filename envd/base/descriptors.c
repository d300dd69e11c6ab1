#include "base/descriptors.h"

#include <sys/resource.h>

#include "base/limits.h"

size_t
descriptors_limit(void)
{
	static _Atomic size_t known;
	struct rlimit limit;

	if (known == 0)
		known = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
	return known;
}

bool
descriptor_is_in_reserve(int fd)
{
	size_t limit = descriptors_limit();

	return (size_t)fd >= limit - min_size(HTTP_RESERVED_DESCRIPTORS, limit / 4);
}
