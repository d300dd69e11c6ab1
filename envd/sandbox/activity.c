#include "sandbox/activity.h"

#include <stddef.h>

static const struct activity_observer *observer;

void
activity_observe(const struct activity_observer *new_observer)
{
	observer = new_observer;
}

void
activity_note_io(void)
{
	if (observer != NULL)
		observer->on_io();
}

void
activity_note_start_or_end(void)
{
	if (observer != NULL)
		observer->on_start_or_end();
}
