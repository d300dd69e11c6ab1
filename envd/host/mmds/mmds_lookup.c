#include "host/mmds/mmds_lookup.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "spawn/command.h"

#define WARNING_INTERVAL_MS 10000

struct url mmds_service;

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
	    mmds_service.authority, cause);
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
	const struct fetch_request request = {&mmds_service, "GET", .headers = headers};
	fetch_start(fetch, &request, on_document);
	free(headers);
}

void
mmds_lookup_start(struct mmds_lookup *lookup, mmds_lookup_fn *done)
{
	static const struct fetch_request request = {&mmds_service, "PUT", "/latest/api/token",
	    .headers = "X-metadata-token-ttl-seconds: 60\r\n"};

	lookup->done = done;
	fetch_start(&lookup->fetch, &request, on_service_token);
}

/* In each chain the rule is deleted, which fails if it was not there, and then inserted. */
static const char *const changes[][3] = {
    {"-D", "PREROUTING"}, {"-I", "PREROUTING", "1"}, {"-D", "OUTPUT"}, {"-I", "OUTPUT", "1"}};

static struct {
	void (*done)(void);
	size_t step;
	uint64_t quiet_until;
} repair;

static command_fn on_changed;

static void
run_iptables(void)
{
	char port[sizeof "65535"];
	const char *const *change = changes[repair.step];
	const char *const rule[] = {
	    "-d", mmds_service.ip, "-p", "tcp", "--dport", port, "-j", "RETURN"};
	const char *argv[17] = {
	    mmds_service.address.any.sa_family == AF_INET6 ? "ip6tables" : "iptables", "-w", "5",
	    "-t", "nat", change[0], change[1], change[2]};

	snprintf(port, sizeof port, "%u", mmds_service.port);
	memcpy((void *)(argv + (change[2] != NULL ? 8 : 7)), (const void *)rule, sizeof rule);
	command_run(argv, MMDS_IPTABLES_MS, on_changed, NULL);
}

static void
on_changed(UNUSED void *context, const struct command_result *result)
{
	bool has_failed = result->failure != NULL && strcmp(changes[repair.step][0], "-I") == 0;

	if (!has_failed && ++repair.step < countof(changes)) {
		run_iptables();
		return;
	}
	if (has_failed && clock_ms() >= repair.quiet_until) {
		repair.quiet_until = clock_ms() + WARNING_INTERVAL_MS;
		log_failure(LOG_LEVEL_WARN, "envd",
		    "cannot re-pin the route to the metadata service", result->failure);
	}
	repair.step = 0;
	repair.done();
}

void
mmds_lookup_repin_route(void (*done)(void))
{
	repair.done = done;
	run_iptables();
}
