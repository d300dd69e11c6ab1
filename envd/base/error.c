#include "base/error.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"

static const struct {
	char name[20];
	int status;
} codes[] = {
    [ERROR_NONE] = {"ok", 200},
    [ERROR_CANCELED] = {"canceled", 499},
    [ERROR_UNKNOWN] = {"unknown", 500},
    [ERROR_INVALID_ARGUMENT] = {"invalid_argument", 400},
    [ERROR_DEADLINE_EXCEEDED] = {"deadline_exceeded", 504},
    [ERROR_NOT_FOUND] = {"not_found", 404},
    [ERROR_ALREADY_EXISTS] = {"already_exists", 409},
    [ERROR_PERMISSION_DENIED] = {"permission_denied", 403},
    [ERROR_RESOURCE_EXHAUSTED] = {"resource_exhausted", 429},
    [ERROR_FAILED_PRECONDITION] = {"failed_precondition", 400},
    [ERROR_ABORTED] = {"aborted", 409},
    [ERROR_OUT_OF_RANGE] = {"out_of_range", 400},
    [ERROR_UNIMPLEMENTED] = {"unimplemented", 501},
    [ERROR_INTERNAL] = {"internal", 500},
    [ERROR_UNAVAILABLE] = {"unavailable", 503},
    [ERROR_DATA_LOSS] = {"data_loss", 500},
    [ERROR_UNAUTHENTICATED] = {"unauthenticated", 401},
};

const char *
error_code_name(enum error_code code)
{
	return codes[code].name;
}

int
error_code_status(enum error_code code)
{
	return codes[code].status;
}

static enum error_code
code_of_errno(int errnum)
{
	switch (errnum) {
	case ENOENT:
		return ERROR_NOT_FOUND;
	case EACCES:
	case EPERM:
	case EROFS:
		return ERROR_PERMISSION_DENIED;
	case ENAMETOOLONG:
	case ENOTDIR:
		return ERROR_INVALID_ARGUMENT;
	case ELOOP:
		return ERROR_FAILED_PRECONDITION;
	case EMFILE:
	case ENFILE:
	case ENOMEM:
		return ERROR_RESOURCE_EXHAUSTED;
	default:
		return ERROR_INTERNAL;
	}
}

int
error_set(struct error *error, enum error_code code, const char *format, ...)
{
	const int half = (int)(sizeof error->message - sizeof "...") / 2;
	char *text = FORMATTED(format);
	size_t len = strlen(text);

	if (len < sizeof error->message)
		memcpy(error->message, text, len + 1);
	else
		snprintf(error->message, sizeof error->message, "%.*s...%.*s", half, text, half,
		    text + len - half);
	free(text);
	error->code = code;
	error->errnum = 0;
	return -1;
}

int
error_sys(struct error *error, int errnum, const char *format, ...)
{
	const char *cause = strerror(errnum);
	/* "No such file" continues the sentence in lower case; "I/O error" stays as it is. */
	int initial =
	    islower((unsigned char)cause[1]) ? tolower((unsigned char)cause[0]) : cause[0];
	char *subject = FORMATTED(format);

	error_set(error, code_of_errno(errnum), "%s: %c%s", subject, initial, cause + 1);
	free(subject);
	error->errnum = errnum;
	return -1;
}
