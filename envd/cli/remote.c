#include "cli/remote.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "sandbox/run_directory.h"

bool
remote_is_in_sandbox(void)
{
	return access(RUN_DIRECTORY, F_OK) == 0;
}

int
remote_locate(struct remote *remote, const char *address, struct error *error)
{
	if (address == NULL && span_of(address = getenv("ENVD_ADDR")).len == 0) {
		remote->is_own = remote_is_in_sandbox();
		address = access(RUN_SOCKET_PATH, W_OK) == 0 ? "unix:" RUN_SOCKET_PATH
							     : REMOTE_DEFAULT_ADDRESS;
	}
	return address_parse(&remote->address, address, ADDRESS_TO_CONNECT, error);
}

/* It may be a pipe, as in -token-file <(command). */
static int
read_token_file(const char *path, struct buf *text, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int result = fd < 0 || fd_read_all(fd, text) != 0
	    ? error_sys(error, errno, "cannot read the token file '%s'", path)
	    : 0;

	fd_close(&fd);
	return result;
}

int
remote_read_token(struct remote *remote, const char *path, struct error *error)
{
	struct buf text = {.max = BUDGET_EXEMPT_BYTES - 1};
	int result = path != NULL ? read_token_file(path, &text, error) : 0;
	struct span token = path != NULL ? buf_span(&text) : span_of(getenv("ENVD_TOKEN"));

	span_skip_prefix(&token, UTF8_BYTE_ORDER_MARK);
	token = span_trim(token);
	if (result == 0 && path != NULL && token.len == 0)
		result =
		    error_set(error, ERROR_INVALID_ARGUMENT, "the token file '%s' is empty", path);
	for (size_t i = 0; i < token.len && result == 0; i++) {
		if ((unsigned char)token.data[i] < ' ')
			result = error_set(error, ERROR_INVALID_ARGUMENT,
			    "%s must hold the token alone, on one line, in ASCII or UTF-8",
			    path != NULL ? path : "ENVD_TOKEN");
	}
	if (token.len > 0)
		remote->token = xstrndup(token.data, token.len);
	buf_free(&text);
	return result;
}

int
remote_begin(const struct remote *remote, struct exchange *exchange, const char *method,
    const char *target, const char *headers, struct span body, struct error *error)
{
	struct buf request = {0};

	buf_printf(&request, "%s %s HTTP/1.1\r\nHost: localhost\r\n", method, target);
	if (remote->token != NULL)
		buf_printf(&request, "X-Access-Token: %s\r\n", remote->token);
	if (remote->user != NULL) {
		char *pair = xasprintf("%s:", remote->user);

		buf_add_text(&request, "Authorization: Basic ");
		base64_add(&request, pair, strlen(pair));
		buf_add_text(&request, "\r\n");
		free(pair);
	}
	buf_printf(&request, "%s\r\n", headers);
	buf_add(&request, body.data, body.len);
	int result = exchange_begin(exchange, &remote->address, buf_span(&request), error);
	buf_free(&request);
	return result;
}

static enum error_code
code_named(const char *name)
{
	for (enum error_code code = ERROR_CANCELED; code <= ERROR_UNAUTHENTICATED; code++) {
		if (span_is(span_of(name), error_code_name(code)))
			return code;
	}
	return ERROR_UNKNOWN;
}

/* The end of a stream has the code and message one level down, in "error". */
int
remote_read_error(struct buf *text, struct error *error)
{
	enum error_code code = ERROR_UNKNOWN;
	const char *key, *message = NULL;
	struct json_reader json;
	struct error ignored;

	buf_text(text);
	json_reader_init(&json, text->data, text->len, &ignored);
	json_enter_object(&json);
	while ((key = json_next_member(&json)) != NULL) {
		if (strcmp(key, "error") == 0)
			json_enter_object(&json);
		else if (strcmp(key, "message") == 0)
			message = json_read_string(&json);
		else if (strcmp(key, "code") == 0 && json_peek(&json) == JSON_STRING)
			code = code_named(json_read_string(&json));
		else
			json_skip(&json);
	}
	return message != NULL ? error_set(error, code, "%s", message) : 0;
}

int
remote_receive_head(struct exchange *exchange, struct error *error)
{
	struct fetch_response *response = &exchange->response;

	while (response->status == 0 || (response->status >= 300 && !exchange->is_whole)) {
		if (exchange_receive(exchange, error) != 0)
			return -1;
	}
	if (response->status < 300)
		return 0;
	/* A proxy says 502 to 504 while it cannot reach the daemon. */
	if (remote_read_error(&response->body, error) == 0)
		error_set(error, response->status >= 502 ? ERROR_UNAVAILABLE : ERROR_UNKNOWN,
		    "the answer was HTTP %d, and not one of envd's", response->status);
	if (response->status == 401)
		error->code = ERROR_UNAUTHENTICATED;
	return -1;
}

bool
remote_is_away(const struct error *error)
{
	/* An upgraded daemon refuses the token until /init gives it again. */
	return error->code == ERROR_UNAVAILABLE || error->code == ERROR_UNAUTHENTICATED ||
	    error->code == ERROR_ABORTED || error->code == ERROR_CANCELED;
}

const char *
remote_advice(const struct error *error)
{
	if (error->code == ERROR_UNAUTHENTICATED && strcasestr(error->message, "token") != NULL)
		return "; put the token in ENVD_TOKEN, or in a file that -token-file names";
	if (error->code == ERROR_UNAVAILABLE &&
	    (error->errnum == ECONNREFUSED || error->errnum == ENOENT))
		return "; start the daemon, or give its address with -addr";
	return "";
}
