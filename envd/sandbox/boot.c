#include "sandbox/boot.h"

#include "base/alloc.h"
#include "base/file.h"

/* In /proc/PID/stat, counted from the parenthesis that ends the name. */
#define START_TIME_FIELD 20
/* Linux gives its first pid namespace this fixed number. */
#define MACHINE_PID_NAMESPACE "pid:[4026531836]"

bool
boot_is_container(void)
{
	char name[32] = "";

	/* A kernel without pid namespaces has no such link. A host's guest always has /proc. */
	if (readlink("/proc/self/ns/pid", name, sizeof name - 1) < 0)
		return access("/proc/self", F_OK) != 0;
	return strcmp(name, MACHINE_PID_NAMESPACE) != 0;
}

char *
boot_identify_process(pid_t pid)
{
	char *path = xasprintf("/proc/%d/stat", pid), *identity = NULL;
	struct buf stat = file_contents(path);
	struct span rest = span_of(strrchr(buf_text(&stat), ')')), field = {0};
	bool is_alive = rest.len > 2 && rest.data[2] != 'Z';

	for (int i = 0; i <= START_TIME_FIELD; i++)
		field = span_cut(&rest, ' ');
	if (is_alive)
		identity = xasprintf("%d %.*s", pid, SPAN_ARG(field));
	buf_free(&stat);
	free(path);
	return identity;
}

/* A container shares the machine's boot id, so the start of its first process counts too. */
char *
boot_identify(void)
{
	struct buf text = file_contents("/proc/sys/kernel/random/boot_id");
	struct span machine = span_trim(buf_span(&text));
	char *first = boot_identify_process(1); /* NULL under hidepid */

	/* gVisor may have no boot id. Its time of boot will do, since its clock is never set. */
	if (machine.len == 0) {
		buf_free(&text);
		text = file_contents("/proc/stat");
		machine = span_of(strstr(buf_text(&text), "btime "));
		machine.len = strcspn(machine.data, "\n");
	}
	char *identity =
	    machine.len > 0 ? xasprintf("%.*s %s", SPAN_ARG(machine), span_of(first).data) : NULL;
	buf_free(&text);
	free(first);
	return identity;
}
