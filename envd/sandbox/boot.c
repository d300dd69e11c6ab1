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

/* gVisor may have no boot id. Its time of boot will do, since its clock is never set. */
static struct span
machine_boot(struct buf *text, struct error *error)
{
	struct error ignored;

	if (file_read("/proc/sys/kernel/random/boot_id", text, error) == 0)
		return span_trim(buf_span(text));
	file_read("/proc/stat", text, &ignored);
	struct span rest = span_of(strstr(buf_text(text), "btime "));
	return span_cut(&rest, '\n');
}

char *
boot_identify_process(pid_t pid)
{
	char *path = xasprintf("/proc/%d/stat", pid), *identity = NULL;
	struct buf stat = {0};
	struct error hidden;
	struct span field = {0};

	file_read(path, &stat, &hidden);
	struct span rest = span_of(strrchr(buf_text(&stat), ')'));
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
boot_identify(struct error *error)
{
	struct buf id = {0};
	struct span machine = machine_boot(&id, error);
	char *first = boot_identify_process(1); /* NULL under hidepid */
	char *identity =
	    machine.len > 0 ? xasprintf("%.*s %s", SPAN_ARG(machine), span_of(first).data) : NULL;

	buf_free(&id);
	free(first);
	return identity;
}
