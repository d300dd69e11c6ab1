#include "sandbox/presets.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/utf8.h"
#include "sandbox/caller.h"
#include "sandbox/token.h"

static struct variable *variables;
static size_t variable_count;
static uid_t owner = (uid_t)-1;

/* What every client can put in a header. */
static bool
is_one_printable_line(struct span text)
{
	for (size_t i = 0; i < text.len; i++) {
		if ((unsigned char)text.data[i] < ' ' || (unsigned char)text.data[i] > '~')
			return false;
	}
	return text.len > 0;
}

/* Any of these may be part of a token, but seldom on purpose. Base64 has '=' only at its end. */
static void
warn_of_decoration(const char *path, struct span token)
{
	struct span after_sign = token;
	const char *what = NULL;

	span_cut(&after_sign, '=');
	if (after_sign.len > 0 && after_sign.data[0] != '=')
		what = "the name before its '='";
	else if (strchr("\"'", token.data[token.len - 1]) != NULL)
		what = "its quotes";
	else if (memchr(token.data, ' ', token.len) != NULL)
		what = "its spaces";
	if (what != NULL)
		log_message(LOG_LEVEL_WARN, "envd",
		    "the token is the whole line in '%s', including %s", path, what);
}

int
presets_read_token(const char *path, struct error *error)
{
	struct buf contents = {.max = TOKEN_FILE_BYTES};
	int result = file_read(path, &contents, error);
	struct span token = buf_span(&contents);

	span_skip_prefix(&token, UTF8_BYTE_ORDER_MARK);
	token = span_trim(token);
	if (result == 0 && !is_one_printable_line(token))
		result = error_set(error, ERROR_INVALID_ARGUMENT, "'%s' %s", path,
		    token.len == 0 ? "is empty" : "must hold one line of printable ASCII");
	if (result == 0) {
		token_set(token);
		warn_of_decoration(path, token);
	}
	if (contents.len > 0)
		explicit_bzero(contents.data, contents.len);
	buf_free(&contents);
	return result;
}

void
presets_add_variable(const char *assignment)
{
	size_t name_len = strcspn(assignment, "=");

	if (name_len == 0 || assignment[name_len] == '\0')
		return;
	variables = xgrowarray(variables, variable_count, sizeof *variables);
	variables[variable_count++] = (struct variable){
	    .name = xstrndup(assignment, name_len), .value = assignment + name_len + 1};
}

void
presets_warn_if_unexpanded(const char *assignment)
{
	int name_len = (int)strcspn(assignment, "=");

	for (const char *at = assignment + name_len; *at != '\0'; at++) {
		if ((at[0] == '$' && (isalpha((unsigned char)at[1]) || at[1] == '{')) ||
		    (strchr("=:", at[0]) != NULL && at[1] == '~' && at[2] == '/')) {
			log_message(LOG_LEVEL_WARN, "envd",
			    "the '%c' in the value of %.*s is not expanded: write the value out in "
			    "full",
			    at[0] == '$' ? '$' : '~', name_len, assignment);
			return;
		}
	}
}

const struct variable *
presets_variables(size_t *count)
{
	*count = variable_count;
	return variables;
}

void
presets_set_owner(const char *name)
{
	struct error ignored;
	struct caller *caller = name != NULL ? caller_new(name, &ignored) : NULL;

	owner = caller != NULL ? caller->user.uid : geteuid();
	caller_free(caller);
}

bool
presets_apply_to(const char *variable, const struct user *user)
{
	return user->uid == owner ||
	    (strcmp(variable, "HOME") != 0 && strcmp(variable, "USER") != 0 &&
		strcmp(variable, "LOGNAME") != 0);
}
