/*
 * A failure, as a client will hear of it. A function that can fail takes a struct error last,
 * fills it in, and returns -1 or NULL. The message names the thing and then the cause.
 */
#pragma once

#include "base/util.h"

/* The numbers are gRPC's. */
enum error_code {
	ERROR_NONE,
	ERROR_CANCELED,
	ERROR_UNKNOWN,
	ERROR_INVALID_ARGUMENT,
	ERROR_DEADLINE_EXCEEDED,
	ERROR_NOT_FOUND,
	ERROR_ALREADY_EXISTS,
	ERROR_PERMISSION_DENIED,
	/* SDKs retry on this one, so it is not for a full disk. */
	ERROR_RESOURCE_EXHAUSTED,
	ERROR_FAILED_PRECONDITION,
	ERROR_ABORTED,
	ERROR_OUT_OF_RANGE,
	ERROR_UNIMPLEMENTED,
	ERROR_INTERNAL,
	/* SDKs take this one for a paused or dead sandbox. */
	ERROR_UNAVAILABLE,
	ERROR_DATA_LOSS,
	ERROR_UNAUTHENTICATED,
};

struct error {
	enum error_code code;
	int errnum;        /* 0 unless a system call failed */
	char message[512]; /* a longer one loses its middle, so the cause survives */
};

/* Both return -1. The arguments may include the error's own message, to wrap it. */
int error_set(struct error *, enum error_code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Takes the code from errnum and appends ": " and its description. */
int error_sys(struct error *, int errnum, const char *format, ...) PRINTF_LIKE(3, 4);

/* Connect's name for a code, such as "not_found", and the HTTP status that goes with it. */
const char *error_code_name(enum error_code);
int error_code_status(enum error_code);
