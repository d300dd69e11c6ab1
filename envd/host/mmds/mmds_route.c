#include "host/mmds/mmds_route.h"

#include <stdio.h>

#include "base/fatal.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "spawn/command.h"

#define WARNING_INTERVAL_MS 10000

static const char *const chains[] = {"PREROUTING", "OUTPUT"};

static struct {
	const struct url *service;
	void (*done)(void);
	size_t chain;
	uint64_t quiet_until;
} repair;

static void delete_rule(void);

static void
run_iptables(bool inserts, command_fn *done)
{
	const struct url *service = repair.service;
	char port[sizeof "65535"];
	const char *const rule[] = {
	    "-d", service->ip, "-p", "tcp", "--dport", port, "-j", "RETURN"};
	const char *argv[20] = {
	    service->address.any.sa_family == AF_INET6 ? "ip6tables" : "iptables", "-w", "5", "-t",
	    "nat", inserts ? "-I" : "-D", chains[repair.chain]};
	size_t count = 0;

	snprintf(port, sizeof port, "%u", service->port);
	while (argv[count] != NULL)
		count++;
	if (inserts)
		argv[count++] = "1";
	memcpy((void *)(argv + count), (const void *)rule, sizeof rule);
	command_run(argv, MMDS_IPTABLES_MS, done, NULL);
}

static void
on_inserted(UNUSED void *unused, const struct command_result *result)
{
	if (result->failure == NULL && ++repair.chain < countof(chains)) {
		delete_rule();
		return;
	}
	if (result->failure != NULL && clock_ms() >= repair.quiet_until) {
		repair.quiet_until = clock_ms() + WARNING_INTERVAL_MS;
		log_failure(LOG_LEVEL_WARN, "envd",
		    "cannot re-pin the route to the metadata service", result->failure);
	}
	repair.service = NULL;
	repair.done();
}

/* The deletion fails whenever there was no such rule. */
static void
on_deleted(UNUSED void *unused, UNUSED const struct command_result *result)
{
	run_iptables(true, on_inserted);
}

static void
delete_rule(void)
{
	run_iptables(false, on_deleted);
}

void
mmds_route_repin(const struct url *service, void (*done)(void))
{
	require(repair.service == NULL);
	repair.service = service;
	repair.done = done;
	repair.chain = 0;
	delete_rule();
}
