#include "host/mmds/mmds_lookup.h"

#include "base/alloc.h"
#include "base/json_reader.h"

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

static void
fail(struct mmds_lookup *lookup, const char *cause)
{
	struct error error;

	error_set(&error, ERROR_UNAVAILABLE, "cannot read the metadata at %s: %s",
	    lookup->service->authority, cause);
	lookup->done(NULL, &error);
}

static void
on_document(struct fetch *fetch, struct fetch_response *response, const struct error *failure)
{
	struct mmds_lookup *lookup = container_of(fetch, struct mmds_lookup, fetch);
	struct mmds_document document;
	struct error error;

	if (response == NULL)
		fail(lookup, failure->message);
	else if (mmds_document_parse(&document, response->body.data, response->body.len, &error) !=
	    0)
		fail(lookup, error.message);
	else
		lookup->done(&document, NULL);
}

static void
on_session(struct fetch *fetch, struct fetch_response *response, const struct error *failure)
{
	struct mmds_lookup *lookup = container_of(fetch, struct mmds_lookup, fetch);

	if (response == NULL) {
		fail(lookup, failure->message);
		return;
	}
	struct span session = span_trim(buf_span(&response->body));
	if (session.len == 0 || !url_is_printable(session)) {
		fail(lookup, "it gave no session token");
		return;
	}

	char *headers =
	    xasprintf("X-metadata-token: %.*s\r\nAccept: application/json\r\n", SPAN_ARG(session));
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
	fetch_start(&lookup->fetch, &request, on_session);
}

void
mmds_lookup_cancel(struct mmds_lookup *lookup)
{
	fetch_cancel(&lookup->fetch);
}
