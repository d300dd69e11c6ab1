#include "base/budget.h"

#include <stdatomic.h>
#include <sys/sysinfo.h>
#include <uv.h>

#include "base/limits.h"
#include "base/loop.h"

static atomic_size_t total, taken, retained;
static void (*_Atomic reclaimer)(void);
static uv_async_t excess_seen;

size_t
budget_total(void)
{
	if (total == 0) {
		struct sysinfo system = {0};

		sysinfo(&system);
		size_t ram = system.totalram * system.mem_unit;
		total = max_size(max_size(ram / BUDGET_SHARE_OF_RAM, BUDGET_MIN_BYTES),
		    min_size(ram / 4, BUDGET_QUARTER_BYTES));
	}
	return total;
}

static void
check_excess(void)
{
	if (reclaimer != NULL && budget_excess() > 0)
		uv_async_send(&excess_seen);
}

bool
budget_take(size_t bytes)
{
	size_t before = taken;

	do {
		if (bytes > budget_total() - before)
			return false;
	} while (!atomic_compare_exchange_weak(&taken, &before, before + bytes));
	check_excess();
	return true;
}

void
budget_give(size_t bytes)
{
	taken -= bytes;
}

void
budget_retain(ssize_t change)
{
	require_loop();
	retained += (size_t)change;
	if (change > 0)
		check_excess();
}

size_t
budget_excess(void)
{
	size_t used = taken + retained;

	return used > budget_total() ? used - budget_total() : 0;
}

static void
on_excess(UNUSED uv_async_t *handle)
{
	reclaimer();
}

void
budget_on_excess(void (*reclaim)(void))
{
	if (reclaimer == NULL) {
		if (uv_async_init(uv_default_loop(), &excess_seen, on_excess) != 0)
			fatal("cannot create an event descriptor");
		uv_unref((uv_handle_t *)&excess_seen);
	}
	reclaimer = reclaim;
}
