#include "daemon/listeners.h"

#include "base/alloc.h"
#include "base/version.h"
#include "daemon/routes.h"
#include "ports/ports.h"
#include "sandbox/run_directory.h"

static int
listen_on(const char *text, bool is_for_root, struct error *error)
{
	struct address address;

	if (address_parse(&address, text, ADDRESS_TO_LISTEN, error) != 0 ||
	    http_listen(&address, is_for_root, error) != 0)
		return -1;
	if (address.name.any.sa_family != AF_UNIX)
		ports_add_own(address_tcp_port(&address));
	return 0;
}

static void
listen_or_exit(const char *text)
{
	struct error error;

	if (listen_on(text, false, &error) != 0)
		fatal("%s", error.message);
	log_message(LOG_LEVEL_INFO, "envd", "envd %s is listening on %s", ENVD_VERSION, text);
}

void
listeners_start(const struct options *options)
{
	char *address = xasprintf("tcp:%s:%u", options->bind, options->port);

	http_configure(&(struct http_settings){options->allow_origin, routes, route_count});
	for (size_t i = 0; i < options->listeners.count; i++)
		listen_or_exit(options->listeners.items[i]);
	if (options->listeners.count == 0)
		listen_or_exit(address);
	free(address);
}

void
listeners_add_root_socket(void)
{
	struct error error;

	if (geteuid() == 0 && listen_on("unix:" RUN_SOCKET_PATH, true, &error) != 0)
		log_message(LOG_LEVEL_INFO, "envd", "%s", error.message);
}
