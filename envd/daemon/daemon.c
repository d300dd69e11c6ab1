#include "daemon/daemon.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/version.h"
#include "base/worker.h"
#include "daemon/routes.h"
#include "daemon/seccomp.h"
#include "fsutil/write/exit_hold.h"
#include "host/host.h"
#include "host/logs/log_export.h"
#include "host/upgrade/resume.h"
#include "host/upgrade/upgrade.h"
#include "ports/ports.h"
#include "process/registry.h"
#include "process/supervisor.h"
#include "sandbox/restart_state.h"
#include "sandbox/run_directory.h"
#include "spawn/cgroup.h"
#include "spawn/own_cgroup.h"
#include "spawn/spawn.h"
#include "spawn/spawner.h"

#define RUN_CHECK_MS 1000
#define EXIT_POLL_MS 5
#define HANG_UP_INTERVAL_MS 1000

/* At a shutdown the daemon reads its processes' output to the end. Process 1 sets the limit. */
static void
exit_when_quiet(struct timer *timer)
{
	static unsigned waited_ms, quiet_ms = EXIT_POLL_MS;
	bool is_busy = process_is_shutdown() &&
	    (spawns_pending() > 0 || !list_is_empty(registry_list(REGISTRY_RUNNING)));

	/* Bash can miss a SIGHUP that comes just after a SIGTERM, so it is repeated. */
	if (is_busy && waited_ms % HANG_UP_INTERVAL_MS == 0)
		process_hang_up_terminals();
	waited_ms += EXIT_POLL_MS;
	quiet_ms = is_busy ? 0 : quiet_ms + EXIT_POLL_MS;
	/* The last ending needs one more turn of the loop to reach its client. */
	if (quiet_ms <= EXIT_POLL_MS || (log_writes_pending() > 0 && quiet_ms < SHUTDOWN_LOG_MS)) {
		timer_start(timer, EXIT_POLL_MS, exit_when_quiet);
		return;
	}
	run_directory_restore();
	exit(0);
}

static void
on_files_settled(void)
{
	static struct timer next_look;

	exit_when_quiet(&next_look);
}

static void
on_terminate(struct poller *poller, UNUSED int events)
{
	poller_close(poller);
	exit_holds_await(on_files_settled);
}

/*
 * SIGTERM is blocked and never taken, only seen. So one that comes while an upgrade has stopped the
 * loop is still pending at the exec, and ends the daemon there.
 */
static void
set_up_signals(void)
{
	static struct poller terminate;
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (poller_open(&terminate, signalfd(-1, &blocked, SFD_CLOEXEC), on_terminate) != 0)
		fatal("cannot wait for SIGTERM: %s", strerror(errno));
	poller_set(&terminate, UV_READABLE);
	sigaddset(&blocked, PROCESS_SHUTDOWN_SIGNAL);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static void
set_up_limits(void)
{
	struct rlimit files;

	/* A core would hold the token. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

/* A failure is fatal, except for root's socket, which the daemon can serve without. */
static void
listen_on(const char *text, bool is_for_root)
{
	struct address address;
	struct error error;

	if (address_parse(&address, text, ADDRESS_TO_LISTEN, &error) != 0 ||
	    http_listen(&address, is_for_root, &error) != 0) {
		if (!is_for_root)
			fatal("%s", error.message);
		log_message(LOG_LEVEL_INFO, "envd", "%s", error.message);
	} else if (!is_for_root) {
		ports_add_own(address_tcp_port(&address));
		log_message(
		    LOG_LEVEL_INFO, "envd", "envd %s is listening on %s", ENVD_VERSION, text);
	}
}

static void
start_listening(const struct options *options)
{
	char *address = xasprintf("tcp:%s:%u", options->bind, options->port);

	http_configure(&(struct http_settings){options->allow_origin, routes, route_count});
	for (size_t i = 0; i < options->listeners.count; i++)
		listen_on(options->listeners.items[i], false);
	if (options->listeners.count == 0)
		listen_on(address, false);
	free(address);
}

static int
restore_files(UNUSED struct span request, UNUSED struct error *error)
{
	run_directory_restore();
	return 0;
}

/* After `rm -rf /run`, the next daemon would be open to all, and would start each service again. */
static void
check_run_directory(struct timer *timer)
{
	static struct background_job job = {WORK_LANE_HOST, .run = restore_files};

	if (run_directory_has_losses())
		background_job_request(&job, span_of(""));
	http_restore_sockets();
	timer_start(timer, RUN_CHECK_MS, check_run_directory);
}

static void *
run_loop(void *context)
{
	static struct timer run_check;
	const struct options *options = context;
	struct error error;

	process_timeouts_kill_groups = options->timeout_kills_group;
	supervisor_prepare(options->services.items, options->services.count);
	set_up_limits();
	run_directory_start();
	/* First, so that a second daemon ends here, before it has touched the first one's state. */
	if (!options->resume_handover)
		start_listening(options);
	restart_state_start(options->port, options->resume_handover);
	host_start(options->mmds_addr);
	upgrade_start(
	    options_upgrade_command(options, "-version"), options_upgrade_command(options, NULL));
	if (ports_start(options->forward_addr, &error) != 0)
		fatal("%s", error.message);
	/* Before any worker, since threads inherit the filter. */
	if (!options->no_seccomp && seccomp_confine(options->seccomp_trap, &error) != 0)
		log_stderr("running unfiltered: %s", error.message);
	workers_start();
	if (options->resume_handover) {
		resume_from_handover();
		start_listening(options);
	}
	if (geteuid() == 0)
		listen_on("unix:" RUN_SOCKET_PATH, true);
	timer_start(&run_check, RUN_CHECK_MS, check_run_directory);
	supervisor_start();
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	exit(0);
}

void
daemon_run(struct options *options)
{
	struct error error;

	if (options->mmds_addr != NULL)
		log_export_start();
	options_apply(options);
	set_up_signals();
	if (!options->no_cgroups && cgroups_start(options->cgroup_root, &error) != 0)
		log_stderr("running without cgroups: %s", error.message);
	own_cgroup_start();
	spawner_serve(run_loop, options);
}
