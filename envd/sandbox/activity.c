#include "sandbox/activity.h"

static void
ignore(void)
{
}

void (*activity_note_io)(void) = ignore;
void (*activity_note_start_or_end)(void) = ignore;
