#include "sandbox/presets.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "sandbox/caller.h"
#include "sandbox/token.h"

static const char **variables;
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
	if (result == 0)
		token_set(token);
	if (contents.len > 0)
		explicit_bzero(contents.data, contents.len);
	buf_free(&contents);
	return result;
}

void
presets_add_variables(char *const *assignments)
{
	for (; assignments != NULL && *assignments != NULL; assignments++) {
		if (**assignments == '=' || strchr(*assignments, '=') == NULL)
			continue;
		variables = xgrowarray(variables, variable_count, sizeof *variables);
		variables[variable_count++] = *assignments;
	}
}

const char *const *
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
