#include "sandbox/boot.h"

#include "base/alloc.h"
#include "base/file.h"

/* In /proc/PID/stat, counted from the parenthesis that ends the name. */
#define START_TIME_FIELD 20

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

/* Empty if hidepid keeps process 1 from view. */
static struct span
first_process_start(struct buf *stat)
{
	struct error hidden;
	struct span field = {0};

	file_read("/proc/1/stat", stat, &hidden);
	struct span rest = span_of(strrchr(buf_text(stat), ')'));
	for (int i = 0; i <= START_TIME_FIELD; i++)
		field = span_cut(&rest, ' ');
	return field;
}

/* A container shares the machine's boot id, so the start of its first process counts too. */
char *
boot_identify(struct error *error)
{
	struct buf id = {0}, stat = {0};
	struct span machine = machine_boot(&id, error), start = first_process_start(&stat);
	char *identity =
	    machine.len > 0 ? xasprintf("%.*s %.*s", SPAN_ARG(machine), SPAN_ARG(start)) : NULL;

	buf_free(&id);
	buf_free(&stat);
	return identity;
}
