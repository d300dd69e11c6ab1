/*
 * ThreadSanitizer also tracks descriptors, by number, and cannot follow the daemon's: libuv closes
 * sockets by a raw system call, and the spawner has a table of its own. These calls touch no shared
 * memory, so no other race is hidden.
 *
 * Nor can it follow a new child, whose reads it takes for the spawner's. The loop frees what they
 * read only after the exec.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__tsan_default_suppressions(void);

const char *
__tsan_default_suppressions(void)
{
	return "race_top:^__interceptor_close$\n"
	       "race_top:^__interceptor_closedir$\n"
	       "race_top:^__interceptor_recvmsg$\n"
	       "race:spawn/spawn_setup.c\n";
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __clone(int (*run)(void *), void *stack, int flags, void *context, ...);
int clone(int (*run)(void *), void *stack, int flags, void *context, ...);

/* ThreadSanitizer's own takes every child for a fork, and gives up. */
int
clone(int (*run)(void *), void *stack, int flags, void *context, ...)
{
	return __clone(run, stack, flags, context);
}
