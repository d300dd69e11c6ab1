#include "sandbox/init_state.h"

#include "base/alloc.h"

static char *upgrade_outcome;
static bool is_initialised;

void
init_state_set_upgraded(const char *outcome)
{
	require(upgrade_outcome == NULL);
	upgrade_outcome = xstrdup(outcome);
}

const char *
init_state_upgrade_outcome(void)
{
	return upgrade_outcome;
}

void
init_state_set_initialised(void)
{
	is_initialised = true;
}

bool
init_state_is_initialised(void)
{
	return is_initialised;
}

bool
init_state_awaits_token(void)
{
	return upgrade_outcome != NULL && !is_initialised;
}
