/* From a request's head to its handler. The order of checks is CORS, credential, user, route. */
#include "base/base64.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/utf8.h"
#include "http/connection.h"
#include "http/query.h"
#include "http/request.h"
#include "http/server.h"
#include "sandbox/caller.h"
#include "sandbox/token.h"

#define EXPOSED_HEADERS \
	"Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin, Location, Cache-Control, " \
	"X-Content-Type-Options"
#define PREFLIGHT_SECONDS "7200"

static struct http_settings settings;

void
http_configure(const struct http_settings *new_settings)
{
	settings = *new_settings;
}

/* True if the request has been answered. */
static bool
apply_cors(struct http_request *request)
{
	const char *origin = http_header(request, "origin");

	if (origin == NULL)
		return false;
	http_add_header(request, "Vary", "Origin");
	if (strcmp(settings.allowed_origin, "*") != 0 &&
	    (origin[0] == '\0' || strcmp(settings.allowed_origin, origin) != 0)) {
		http_reply_error(
		    request, 403, "pages from '%.200s' may not call; see -allow-origin", origin);
		return true;
	}
	http_add_header(request, "Access-Control-Allow-Origin", settings.allowed_origin);

	const char *method = http_header(request, "access-control-request-method");
	if (method == NULL || strcmp(request->method, "OPTIONS") != 0) {
		http_add_header(request, "Access-Control-Expose-Headers", EXPOSED_HEADERS);
		return false;
	}
	const char *headers = http_header(request, "access-control-request-headers");
	http_add_header(
	    request, "Vary", "Access-Control-Request-Method, Access-Control-Request-Headers");
	http_add_header(request, "Access-Control-Allow-Methods", method);
	if (headers != NULL)
		http_add_header(request, "Access-Control-Allow-Headers", headers);
	http_add_header(request, "Access-Control-Max-Age", PREFLIGHT_SECONDS);
	http_reply_empty(request, 204);
	return true;
}

static bool
has_path(const struct http_route *route, const char *path)
{
	size_t len = strlen(route->path);

	return strncmp(route->path, path, len) == 0 && (path[len] == '\0' || path[len - 1] == '/');
}

static const struct http_route *
find_route(const struct http_request *request)
{
	for (size_t i = 0; i < settings.route_count; i++) {
		const struct http_route *route = &settings.routes[i];

		if (has_path(route, request->path) &&
		    (route->serve_protocol != NULL || strcmp(route->method, request->method) == 0))
			return route;
	}
	return NULL;
}

static void
reply_no_route(struct http_request *request)
{
	struct buf allowed = {0};

	for (size_t i = 0; i < settings.route_count; i++) {
		if (has_path(&settings.routes[i], request->path))
			buf_printf(&allowed, "%s%s", allowed.len > 0 ? ", " : "",
			    settings.routes[i].method);
	}
	if (allowed.len > 0) {
		http_add_header(request, "Allow", buf_text(&allowed));
		http_reply_empty(request, 405);
	} else {
		http_reply_text(request, 404, "there is no route %.200s", request->path);
	}
	buf_free(&allowed);
}

static int
check_credential(struct http_request *request, enum http_credential needed, struct error *error)
{
	struct span token = span_of(http_header(request, "x-access-token"));

	if (request->connection->is_root_socket || !token_is_required() || token_matches(token)) {
		connection_stop_limiting(request->connection);
		return 0;
	}
	if (needed == HTTP_NEEDS_NOTHING)
		return 0;
	if (!token_is_set())
		return error_set(error, ERROR_UNAUTHENTICATED,
		    "the daemon has been upgraded, and waits for /init to give it the token");
	if (token.len > 0)
		return error_set(error, ERROR_UNAUTHENTICATED, "the access token is wrong");
	/* A signature for one path must not allow writing a whole tree below it. */
	if (needed == HTTP_NEEDS_TOKEN_OR_WRITE_SIGNATURE &&
	    span_is(span_of(http_query(request, "format")), "tar"))
		return error_set(error, ERROR_UNAUTHENTICATED,
		    "an upload with format=tar needs an X-Access-Token header; a signature is not "
		    "enough");
	if (needed == HTTP_NEEDS_TOKEN)
		return error_set(
		    error, ERROR_UNAUTHENTICATED, "this sandbox needs an X-Access-Token header");

	const struct signed_url url = {
	    .path = http_query(request, "path"),
	    .operation = needed == HTTP_NEEDS_TOKEN_OR_READ_SIGNATURE ? "read" : "write",
	    .username = http_query(request, "username"),
	    .expiration = http_query(request, "signature_expiration"),
	    .signature = http_query(request, "signature"),
	};
	if (token_check_signature(&url, error) != 0)
		return -1;
	connection_stop_limiting(request->connection);
	return 0;
}

/* A name that cannot be read is refused: falling back to the default user could mean root. */
static int
read_basic_user(struct http_request *request, struct error *error)
{
	struct span encoded = span_of(http_header(request, "authorization"));

	if (!span_skip_prefix(&encoded, "Basic "))
		return 0;
	char *decoded = arena_alloc(&request->arena, encoded.len + 1);
	ssize_t len = base64_decode(decoded, span_trim(encoded));
	if (len < 0 || !utf8_is_text((struct span){decoded, (size_t)len}))
		return error_set(error, ERROR_UNAUTHENTICATED,
		    "the Authorization header is not the base64 of a user's name and a colon");
	/* What follows the first colon is a password, except in "UID:GID:". */
	bool has_gid =
	    len > 0 && decoded[len - 1] == ':' && decoded[strspn(decoded, "0123456789:")] == '\0';
	decoded[has_gid ? (size_t)len - 1 : strcspn(decoded, ":")] = '\0';
	request->basic_user = decoded;
	return 0;
}

static int
check_basic_user(const struct http_request *request, struct error *error)
{
	if (request->basic_user == NULL)
		return 0;
	struct caller *caller = caller_new(request->basic_user, error);
	int result = caller != NULL ? 0 : -1;
	caller_free(caller);
	return result;
}

static int
check_descriptors(struct http_request *request, const struct http_route *route, struct error *error)
{
	if (!connection_is_in_reserve(request->connection))
		return 0;
	request->response.closes_connection = true;
	if (route != NULL && route->is_vital)
		return 0;
	return error_sys(
	    error, EMFILE, "the daemon is near its limit of %zu descriptors", descriptors_limit());
}

static int
check_socket(
    const struct http_request *request, const struct http_route *route, struct error *error)
{
	if (route == NULL || route->is_on_root_socket || !request->connection->is_root_socket)
		return 0;
	return error_set(error, ERROR_PERMISSION_DENIED,
	    "%s is for the host, and is not served on root's socket", request->path);
}

/* Anyone can cause these, so only so many in each second are logged, and the rest are counted. */
static void
log_refusal(const struct http_request *request, const struct error *refusal)
{
	static uint64_t second, count, left_out;
	struct log_record record;

	if (second != clock_ms() / 1000)
		count = 0;
	second = clock_ms() / 1000;
	if (count++ >= LOG_REFUSALS_PER_SECOND) {
		left_out++;
		return;
	}
	if (!log_begin(&record, LOG_LEVEL_WARN, "envd"))
		return;
	/* Not the whole query, which may hold a signature. */
	char *method = xasprintf("%.16s %.200s", request->method, request->path);
	json_put_string(&record.json, "method", method);
	free(method);
	for (const char *const *name = (const char *[]){"path", "username", NULL}; *name; name++) {
		const char *value = http_query(request, *name);

		if (value != NULL)
			json_put_span(
			    &record.json, *name, (struct span){value, strnlen(value, 1024)});
	}
	json_put_string(&record.json, "error", refusal->message);
	if (left_out > 0)
		json_put_uint(&record.json, "refusals_not_logged", left_out);
	left_out = 0;
	log_end(&record, "request refused");
}

static int
admit(struct http_request *request, const struct http_route *route, struct error *error)
{
	if (query_check(request->query, error) != 0 || check_socket(request, route, error) != 0 ||
	    check_credential(
		request, route != NULL ? route->credential : HTTP_NEEDS_TOKEN, error) != 0 ||
	    read_basic_user(request, error) != 0 || check_descriptors(request, route, error) != 0)
		return -1;
	return route != NULL && route->serve_protocol != NULL ? 0
							      : check_basic_user(request, error);
}

void
router_dispatch(struct http_request *request)
{
	struct error refusal;

	if (apply_cors(request))
		return;
	const struct http_route *route = find_route(request);
	bool is_admitted = admit(request, route, &refusal) == 0;

	if (!is_admitted && refusal.code == ERROR_UNAUTHENTICATED)
		log_refusal(request, &refusal);
	if (route != NULL && route->serve_protocol != NULL)
		route->serve_protocol(request, route->service, is_admitted ? NULL : &refusal);
	else if (!is_admitted)
		http_reply_failure(request, &refusal);
	else if (route != NULL)
		route->serve(request);
	else
		reply_no_route(request);
}
