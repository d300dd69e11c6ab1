#include "sandbox/activity.h"

#include <stddef.h>

static const struct activity_observer *observer;

void
activity_observe(const struct activity_observer *new_observer)
{
	observer = new_observer;
}

void
activity_stirred(void)
{
	if (observer != NULL)
		observer->stirred();
}

void
activity_turning_point(void)
{
	if (observer != NULL)
		observer->turning_point();
}
