#include "daemon/daemon.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/alloc.h"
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
#include "process/process.h"
#include "process/supervisor.h"
#include "sandbox/restart_state.h"
#include "sandbox/run_directory.h"
#include "spawn/cgroup.h"
#include "spawn/own_cgroup.h"

static void
on_files_settled(void)
{
	exit(0);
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
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (poller_open(&terminate, signalfd(-1, &blocked, SFD_CLOEXEC), on_terminate) != 0)
		fatal("cannot wait for SIGTERM: %s", strerror(errno));
	poller_set(&terminate, UV_READABLE);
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

static void
set_up_cgroups(const struct options *options)
{
	struct error error;

	if (!options->no_cgroups && cgroups_start(options->cgroup_root, &error) != 0)
		log_stderr("running without cgroups: %s", error.message);
	own_cgroup_start();
}

static void
confine(const struct options *options)
{
	struct error error;

	if (!options->no_seccomp && seccomp_confine(options->seccomp_trap, &error) != 0)
		log_stderr("running unfiltered: %s", error.message);
}

void
daemon_prepare(const struct options *options)
{
	if (options->mmds_addr != NULL)
		log_export_start();
	options_apply(options);
	set_up_signals();
	set_up_cgroups(options);
}

static void
set_up_upgrade(const struct options *options)
{
	static const char *const trial[] = {"--resume-handover", "-version", NULL};
	static const char *const resume[] = {"--resume-handover", NULL};

	/* After one upgrade, the daemon's own flags include the first of each. */
	upgrade_start(options_command_line(options, "", trial + options->resume_handover),
	    options_command_line(options, "", resume + options->resume_handover));
}

static void
listen_on(const char *text)
{
	struct address address;
	struct error error;

	if (address_parse(&address, text, ADDRESS_TO_LISTEN, &error) != 0 ||
	    http_listen(&address, &error) != 0)
		fatal("%s", error.message);
	ports_add_own(address_tcp_port(&address));
	log_message(LOG_LEVEL_INFO, "envd", "envd %s is listening on %s", ENVD_VERSION, text);
}

/* For the subcommands. The daemon serves on without it. */
static void
listen_for_root(void)
{
	struct address address;
	struct error error;

	if (address_parse(&address, "unix:" RUN_SOCKET_PATH, ADDRESS_TO_LISTEN, &error) != 0 ||
	    http_listen_for_root(&address, &error) != 0)
		log_message(LOG_LEVEL_INFO, "envd", "%s", error.message);
}

static void
start_listening(const struct options *options)
{
	char *address = xasprintf("tcp:%s:%u", options->bind, options->port);

	http_configure(&(struct http_settings){options->allow_origin, routes, route_count});
	for (size_t i = 0; i < options->listeners.count; i++)
		listen_on(options->listeners.items[i]);
	if (options->listeners.count == 0)
		listen_on(address);
	free(address);
}

void
daemon_serve(const struct options *options)
{
	struct error error;

	process_set_timeout_kills_group(options->timeout_kills_group);
	set_up_limits();
	run_directory_make();
	/* First, so that a second daemon ends here, before it has touched the first one's state. */
	if (!options->resume_handover)
		start_listening(options);
	restart_state_start(options->port, options->resume_handover);
	host_start(options->mmds_addr);
	set_up_upgrade(options);
	if (ports_start(options->forward_addr, &error) != 0)
		fatal("%s", error.message);
	/* Before any worker, since threads inherit the filter. */
	confine(options);
	workers_start();
	if (options->resume_handover) {
		resume_from_handover();
		start_listening(options);
	}
	if (geteuid() == 0)
		listen_for_root();
	supervisor_start(options->services.items, options->services.count);
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
