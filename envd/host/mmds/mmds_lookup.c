#include "host/mmds/mmds_lookup.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/fatal.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "spawn/command.h"

static const char **
field_named(struct mmds_document *document, struct span key)
{
	if (span_is_nocase(key, "instanceID"))
		return &document->sandbox_id;
	if (span_is_nocase(key, "envID"))
		return &document->template_id;
	if (span_is_nocase(key, "address"))
		return &document->log_address;
	if (span_is_nocase(key, "accessTokenHash"))
		return &document->token_hash;
	return NULL;
}

int
mmds_document_parse(struct mmds_document *document, char *text, size_t len, struct error *error)
{
	struct json_reader json;

	*document = (struct mmds_document){"", "", "", ""};
	json_reader_init(&json, text, len, error);
	if (json_skip_null(&json))
		return json_finish(&json);
	json_enter_object(&json);
	for (const char *key; (key = json_next_member(&json)) != NULL;) {
		const char **field = field_named(document, span_of(key));

		if (field == NULL)
			json_skip(&json);
		else if (!json_skip_null(&json))
			*field = json_read_string(&json);
	}
	return json_finish(&json);
}

bool
mmds_document_is_empty(const struct mmds_document *document)
{
	return document->sandbox_id[0] == '\0' && document->template_id[0] == '\0' &&
	    document->log_address[0] == '\0' && document->token_hash[0] == '\0';
}

static void
fail(struct mmds_lookup *lookup, const char *cause)
{
	struct error error;

	error_set(&error, ERROR_UNAVAILABLE, "cannot read the metadata at %s: %s",
	    lookup->service->authority, cause);
	lookup->done(NULL, &error);
}

/* Ends the lookup unless the exchange has succeeded. */
static bool
has_failed(
    struct mmds_lookup *lookup, const struct fetch_response *response, const struct error *failure)
{
	char cause[sizeof "it answered 2147483647"];

	if (response != NULL && response->status / 100 == 2)
		return false;
	if (response != NULL)
		snprintf(cause, sizeof cause, "it answered %u", (unsigned)response->status);
	fail(lookup, response != NULL ? cause : failure->message);
	return true;
}

static void
on_document(struct fetch *fetch, struct fetch_response *response, const struct error *failure)
{
	struct mmds_lookup *lookup = container_of(fetch, struct mmds_lookup, fetch);
	struct mmds_document document;
	struct error error;

	if (has_failed(lookup, response, failure))
		return;
	if (mmds_document_parse(&document, response->body.data, response->body.len, &error) != 0)
		fail(lookup, error.message);
	else
		lookup->done(&document, NULL);
}

static void
on_service_token(struct fetch *fetch, struct fetch_response *response, const struct error *failure)
{
	struct mmds_lookup *lookup = container_of(fetch, struct mmds_lookup, fetch);

	if (has_failed(lookup, response, failure))
		return;
	struct span token = span_trim(buf_span(&response->body));
	if (token.len == 0 || !url_is_printable(token)) {
		fail(lookup, "it gave no token");
		return;
	}

	char *headers =
	    xasprintf("X-metadata-token: %.*s\r\nAccept: application/json\r\n", SPAN_ARG(token));
	const struct fetch_request request = {
	    .url = lookup->service, .method = "GET", .headers = headers};
	fetch_start(fetch, &request, on_document);
	free(headers);
}

void
mmds_lookup_start(struct mmds_lookup *lookup, const struct url *service, mmds_lookup_fn *done)
{
	const struct fetch_request request = {
	    .url = service,
	    .method = "PUT",
	    .target = "/latest/api/token",
	    .headers = "X-metadata-token-ttl-seconds: 60\r\n",
	};

	lookup->service = service;
	lookup->done = done;
	fetch_start(&lookup->fetch, &request, on_service_token);
}

void
mmds_lookup_cancel(struct mmds_lookup *lookup)
{
	fetch_cancel(&lookup->fetch);
}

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
mmds_lookup_repin_route(const struct url *service, void (*done)(void))
{
	require(repair.service == NULL);
	repair.service = service;
	repair.done = done;
	repair.chain = 0;
	delete_rule();
}
