#include "sandbox/restart_state.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "sandbox/boot.h"
#include "sandbox/defaults.h"
#include "sandbox/run_directory.h"
#include "sandbox/run_file.h"
#include "sandbox/token.h"

/* Of another version's file only the boot and the token's hash are used, so those never change. */
#define VERSION 1
/* Far more than one /init can set. */
#define FILE_BYTES (4 * HTTP_JSON_BODY_BYTES)

/* The file's contents. A string that it lacks is NULL. */
struct saved {
	uint64_t version, pid, restarts;
	const char *boot, *token_hash, *flag_hash, *user, *workdir;
	struct variable *variables;
	size_t variable_count;
};

static void describe(struct buf *);

static struct run_file file = {.describe = describe};

static struct {
	char *boot;
	const char *copy; /* process 1's, or empty */
	uint64_t restarts;
	/* What the flags gave. It is not saved as a default, so that the flags can change. */
	struct token_hash flag_hash;
	char *flag_user, *flag_workdir;
	struct token_hash hash_before_upgrade; /* until the first /init */
} state;

static void
put_unless(struct json_writer *json, const char *key, const char *text, const char *usual)
{
	if (text != NULL && strcmp(text, usual) != 0)
		json_put_string(json, key, text);
}

static void
put_variables(struct json_writer *json, const char *key, bool is_system)
{
	size_t count;
	const struct variable *variables = defaults_variables(&count);

	json_begin_object(json, key);
	for (size_t i = 0; i < count; i++) {
		if (variables[i].is_system == is_system)
			json_put_string(json, variables[i].name, variables[i].value);
	}
	json_end_object(json);
}

static void
describe(struct buf *out)
{
	struct json_writer json = {.out = out};
	const struct token_hash *hash = token_is_set() ? token_hash() : &state.hash_before_upgrade;

	json_begin_object(&json, NULL);
	json_put_uint(&json, "version", VERSION);
	json_put_string(&json, "boot", state.boot);
	json_put_int(&json, "pid", getpid());
	json_put_uint(&json, "restarts", state.restarts);
	put_unless(&json, "tokenHash", hash->digits, "");
	put_unless(&json, "tokenFileHash", state.flag_hash.digits, "");
	put_unless(&json, "user", defaults_user(), state.flag_user);
	put_unless(&json, "workdir", defaults_workdir(), state.flag_workdir);
	put_variables(&json, "variables", false);
	put_variables(&json, "systemVariables", true);
	json_end_object(&json);
}

static void
read_variables(struct saved *saved, struct json_reader *json, bool is_system)
{
	json_enter_object(json);
	for (const char *name; (name = json_next_member(json)) != NULL;) {
		saved->variables =
		    xgrowarray(saved->variables, saved->variable_count, sizeof *saved->variables);
		saved->variables[saved->variable_count++] =
		    (struct variable){name, json_read_string(json), is_system};
	}
}

static void
read_versioned_member(struct saved *saved, const char *key, struct json_reader *json)
{
	if (strcmp(key, "pid") == 0)
		json_read_uint(json, UINT32_MAX, &saved->pid);
	else if (strcmp(key, "restarts") == 0)
		json_read_uint(json, UINT32_MAX, &saved->restarts);
	else if (strcmp(key, "tokenFileHash") == 0)
		saved->flag_hash = json_read_string(json);
	else if (strcmp(key, "user") == 0)
		saved->user = json_read_string(json);
	else if (strcmp(key, "workdir") == 0)
		saved->workdir = json_read_string(json);
	else if (strcmp(key, "variables") == 0 || strcmp(key, "systemVariables") == 0)
		read_variables(saved, json, key[0] == 's');
	else
		json_skip(json);
}

static void
read_member(struct saved *saved, const char *key, struct json_reader *json)
{
	if (strcmp(key, "version") == 0)
		json_read_uint(json, UINT32_MAX, &saved->version);
	else if (strcmp(key, "boot") == 0)
		saved->boot = json_read_string(json);
	else if (strcmp(key, "tokenHash") == 0)
		saved->token_hash = json_read_string(json);
	else if (saved->version == VERSION)
		read_versioned_member(saved, key, json);
	else
		json_skip(json);
}

/* The strings point into the text. */
static int
load(struct saved *saved, struct buf *text, struct error *error)
{
	struct json_reader json;
	struct stat status;

	if (file_read(state.copy, text, error) != 0 || text->len == 0) {
		if (lstat(file.path, &status) == 0 && status.st_uid != geteuid())
			return error_set(
			    error, ERROR_PERMISSION_DENIED, "it belongs to another user");
		if (file_read(file.path, text, error) != 0)
			return -1;
	}
	json_reader_init(&json, (char *)buf_text(text), strlen(buf_text(text)), error);
	json_enter_object(&json);
	for (const char *key; (key = json_next_member(&json)) != NULL;)
		read_member(saved, key, &json);
	return json_finish(&json);
}

static void
restore_token(const struct saved *saved, bool is_upgrade)
{
	struct token_hash hash = {0};

	if (span_of(saved->token_hash).len != sizeof hash.digits - 1)
		return;
	memcpy(hash.digits, saved->token_hash, sizeof hash.digits - 1);
	if (token_is_set()) {
		/* A token file that has changed wins; otherwise any token that replaced it does. */
		if (span_is(span_of(saved->flag_hash), state.flag_hash.digits) &&
		    strcmp(hash.digits, state.flag_hash.digits) != 0)
			token_set_hash(&hash);
	} else if (!is_upgrade) {
		token_set_hash(&hash);
	} else if (saved->pid == (uint64_t)getpid()) {
		state.hash_before_upgrade = hash;
	}
}

/* The copy ends at a NUL. To empty it first would leave a moment in which a crash lost the token.
 */
static void
save(bool is_at_start)
{
	struct buf text = {0};
	struct error error;
	int copy = open(state.copy, O_WRONLY | O_CLOEXEC);

	if (copy >= 0 || is_at_start)
		describe(&text);
	if (copy >= 0)
		fd_write_all(copy, buf_text(&text), text.len + 1);
	fd_close(&copy);
	/* An idle daemon should not have to start a worker, so at first only a failure goes to one.
	 */
	if (!is_at_start || run_directory_write(file.path, buf_span(&text), 0600, &error) != 0)
		run_file_save(&file);
	buf_free(&text);
}

void
restart_state_start(uint16_t port, bool is_upgrade)
{
	struct buf text = {.max = FILE_BYTES};
	struct saved saved = {0};
	struct error error;

	if ((state.boot = boot_identify()) == NULL) {
		log_message(LOG_LEVEL_WARN, "envd",
		    "settings will not survive a restart: /proc does not identify this boot");
		return;
	}
	file.path = xasprintf(RUN_RESTART_PREFIX "%u.json", port);
	state.copy = span_of(getenv(RESTART_STATE_VARIABLE)).data;
	state.flag_hash = *token_hash();
	state.flag_user = xstrdup(span_of(defaults_user()).data);
	state.flag_workdir = xstrdup(span_of(defaults_workdir()).data);

	if (load(&saved, &text, &error) != 0) {
		if (error.errnum != ENOENT)
			log_message(
			    LOG_LEVEL_WARN, "envd", "ignoring '%s': %s", file.path, error.message);
	} else if (span_is(span_of(saved.boot), state.boot)) {
		state.restarts = saved.restarts + !is_upgrade;
		restore_token(&saved, is_upgrade);
		if (!is_upgrade) {
			defaults_set_user(saved.user);
			defaults_set_workdir(saved.workdir);
			defaults_restore_variables(saved.variables, saved.variable_count);
		}
	}
	free(saved.variables);
	buf_free(&text);
	if (is_upgrade)
		run_directory_adopt(file.path);
	else
		save(true);
}

void
restart_state_save(void)
{
	if (state.boot != NULL)
		save(false);
}

bool
restart_state_admits(struct span token)
{
	const char *expected = state.hash_before_upgrade.digits;

	return !token_is_set() &&
	    (expected[0] == '\0' || strcmp(token_hash_of(token).digits, expected) == 0);
}

void
restart_state_forget_hash(void)
{
	state.hash_before_upgrade.digits[0] = '\0';
}

uint64_t
restart_state_count(void)
{
	return state.restarts;
}
