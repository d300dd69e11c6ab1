#include "host/init.h"

#include "base/limits.h"
#include "host/init_request.h"
#include "host/version.h"
#include "sandbox/token.h"

static bool has_succeeded;

bool
init_has_succeeded(void)
{
	return has_succeeded;
}

static bool
is_authorised(const struct init_request *request)
{
	return !token_is_set() || token_matches(span_of(request->token));
}

static void
apply(const struct init_request *request)
{
	if (request->has_variables)
		defaults_replace_user_variables(request->variables, request->variable_count);
	token_set(span_of(request->token));
	defaults_set_user(request->user);
	defaults_set_workdir(request->workdir);
	token_set_awaited(false);
	has_succeeded = true;
}

static void
on_body(void *http, struct buf *body)
{
	struct buf text = buf_take(body);
	struct init_request request;
	struct error error;

	if (init_request_parse(&request, text.data, text.len, &error) != 0) {
		http_reply_text(http, 400, "%s", error.message);
	} else if (!is_authorised(&request)) {
		http_reply_text(http, 401, "the access token is not this sandbox's");
	} else {
		apply(&request);
		http_add_header(http, "Cache-Control", "no-store");
		http_reply_empty(http, 204);
	}
	init_request_free(&request);
	if (text.len > 0)
		explicit_bzero(text.data, text.len);
	buf_free(&text);
}

void
init_serve(struct http_request *http)
{
	static const struct http_events events = {.on_whole_body = on_body};

	http_add_header(http, "X-Envd-Version", ENVD_VERSION);
	http_watch(http, &events, http);
	http_set_secret(http);
	http_read_all(http, HTTP_JSON_BODY_BYTES);
}
