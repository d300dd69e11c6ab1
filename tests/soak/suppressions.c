/*
 * ThreadSanitizer also tracks descriptors, by number, and cannot follow the daemon's: libuv closes
 * sockets by a raw system call, and the spawner has a table of its own. These calls touch no shared
 * memory, so no other race is hidden.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__tsan_default_suppressions(void);

const char *
__tsan_default_suppressions(void)
{
	return "race_top:^__interceptor_close$\n"
	       "race_top:^__interceptor_closedir$\n"
	       "race_top:^__interceptor_recvmsg$\n";
}
