#include "ports/port_switch.h"

#include "base/file.h"
#include "base/limits.h"
#include "ports/ports.h"
#include "sandbox/run_directory.h"
#include "sandbox/run_file.h"

static bool is_off, is_recorded, is_held;

static void
describe(struct buf *out)
{
	buf_add_text(out, is_off ? "off" : "on");
}

/* An outdated "on" would expose the ports after a restart, where a missing record holds them. */
static struct run_file record = {RUN_FORWARDING_PATH, describe, .is_removed_on_failure = true};

void
port_switch_start(bool holds)
{
	struct buf text = {.max = KIB};
	struct error unreadable;

	file_read(record.path, &text, &unreadable);
	is_off = span_is(span_trim(buf_span(&text)), "off");
	is_recorded = is_off || span_is(buf_span(&text), "on");
	is_held = holds && !is_recorded;
	buf_free(&text);
	ports_allow(!is_held && !is_off);
}

void
port_switch_set(bool is_on)
{
	if (is_recorded && is_off == !is_on)
		return;
	is_off = !is_on;
	is_recorded = true;
	is_held = false;
	run_file_save(&record);
	ports_allow(is_on);
}

void
port_switch_end_hold(void)
{
	if (is_held)
		port_switch_set(true);
}

bool
port_switch_is_off(void)
{
	return is_off;
}
