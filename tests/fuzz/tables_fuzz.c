/* The kernel's tables and log, and the system files that a user of the sandbox can write. */
#include "fuzz.h"
#include "host/cpus/cpu_list.h"
#include "host/init/hosts_file.h"
#include "host/metrics/oom.h"
#include "host/metrics/usage.h"
#include "ports/scan.h"
#include "sandbox/accounts.h"

static void
read_kernel_tables(struct span input)
{
	struct buf listeners = {0};
	struct listener listener;
	struct oom_kill kill;
	struct usage usage;
	struct cpu_list cpus;

	scan_parse_datagram(&listeners, input);
	scan_parse_line(input, &listener);
	oom_parse_record(input, &kill);
	usage_parse_stat(&usage, input);
	usage_parse_meminfo(&usage, input);
	cpu_list_parse(&cpus, input);
	require(cpus.count <= CPU_LIST_MAX, "the CPUs fit their list");
	buf_free(&listeners);
}

static void
read_accounts(struct span input)
{
	struct accounts *accounts = accounts_parse(input, input);
	size_t count;

	free(accounts_groups_of(accounts, accounts_find_uid(accounts, 0), &count));
	accounts_release(accounts);
}

static void
edit_hosts(struct span input)
{
	struct buf edited = {0}, again = {0};

	if (hosts_file_edit(input, "name", "10.0.0.1", &edited))
		require(!hosts_file_edit(buf_span(&edited), "name", "10.0.0.1", &again),
		    "one edit of the hosts file is enough");
	buf_free(&edited);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned unused;
	struct span input = split_input(data, size, &unused);

	read_kernel_tables(input);
	read_accounts(input);
	edit_hosts(input);
	return 0;
}
