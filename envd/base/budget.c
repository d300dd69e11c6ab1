#include "base/budget.h"

#include <stdatomic.h>
#include <sys/sysinfo.h>
#include <uv.h>

#include "base/limits.h"
#include "base/loop.h"

static atomic_size_t total, taken, retained, offered;
static void (*drop_offered)(void), (*drop_retained)(void);
static uv_async_t excess_seen;
static atomic_bool is_watched;

void
budget_limit_memory(uint64_t limit)
{
	struct sysinfo system = {0};

	sysinfo(&system);
	size_t ram = min_size(system.totalram * system.mem_unit, limit);
	total = max_size(max_size(ram / BUDGET_SHARE_OF_RAM, BUDGET_MIN_BYTES),
	    min_size(ram / 4, BUDGET_QUARTER_BYTES));
}

size_t
budget_total(void)
{
	if (total == 0)
		budget_limit_memory(UINT64_MAX);
	return total;
}

static void
check_excess(void)
{
	if (is_watched && budget_excess() > 0)
		uv_async_send(&excess_seen);
}

bool
budget_take(size_t bytes)
{
	size_t before = taken;

	do {
		size_t most = budget_total() + min_size(offered, budget_total());

		if (bytes > most - min_size(before, most))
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

bool
budget_is_ample(void)
{
	return taken + retained < budget_total() / 2;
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

bool
budget_is_overdrawn(void)
{
	return taken > budget_total();
}

static void
on_excess(UNUSED uv_async_t *handle)
{
	if (drop_offered != NULL)
		drop_offered();
	if (drop_retained != NULL)
		drop_retained();
}

static void
watch_for_excess(void)
{
	if (is_watched)
		return;
	if (uv_async_init(uv_default_loop(), &excess_seen, on_excess) != 0)
		fatal("cannot create an event descriptor");
	uv_unref((uv_handle_t *)&excess_seen);
	is_watched = true;
}

void
budget_on_excess(void (*reclaim)(void))
{
	drop_retained = reclaim;
	watch_for_excess();
}

void
budget_offer(ssize_t change, void (*reclaim)(void))
{
	offered += (size_t)change;
	drop_offered = reclaim;
	watch_for_excess();
}
