#include "ports/port_switch.h"

#include "base/file.h"
#include "base/limits.h"
#include "ports/ports.h"
#include "sandbox/run_directory.h"
#include "sandbox/run_file.h"

static enum setting {
	SETTING_NONE,
	SETTING_ON,
	SETTING_OFF,
} setting;

static bool is_held;

static void
describe(struct buf *out)
{
	buf_add_text(out, setting == SETTING_OFF ? "off" : "on");
}

/* An outdated "on" would expose the ports after a restart, where a missing record holds them. */
static struct run_file record = {RUN_FORWARDING_PATH, describe, .is_removed_on_failure = true};

void
port_switch_start(bool holds)
{
	struct buf text = {.max = KIB};
	struct error unreadable;

	file_read(record.path, &text, &unreadable);
	if (span_is(buf_span(&text), "on"))
		setting = SETTING_ON;
	else if (span_is(span_trim(buf_span(&text)), "off"))
		setting = SETTING_OFF;
	buf_free(&text);
	is_held = holds && setting == SETTING_NONE;
	ports_allow(!is_held && setting != SETTING_OFF);
}

void
port_switch_set(bool is_on)
{
	enum setting wanted = is_on ? SETTING_ON : SETTING_OFF;

	if (setting == wanted)
		return;
	setting = wanted;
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
	return setting == SETTING_OFF;
}
