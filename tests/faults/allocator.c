/*
 * Linked into the daemon with --wrap. Each allocation first makes a system call that the daemon has
 * no other use for, and fails if the supervisor fails that.
 */
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__real_malloc(size_t size);
void *__real_realloc(void *old, size_t size);

static bool
is_allowed(void)
{
	return syscall(SYS_times, NULL) >= 0;
}

/* musl's calloc and reallocarray come through these two. */
void *
__wrap_malloc(size_t size)
{
	return is_allowed() ? __real_malloc(size) : NULL;
}

void *
__wrap_realloc(void *old, size_t size)
{
	return is_allowed() ? __real_realloc(old, size) : NULL;
}
