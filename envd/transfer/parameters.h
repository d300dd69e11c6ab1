/* The parameters of a header value, as in: form-data; name="file"; filename*=utf-8''%C3%A9 */
#pragma once

#include "base/buf.h"

/*
 * Sets value to the decoded parameter, which the caller frees, or to NULL if it is absent. name*
 * wins over name. Between quotes only \\ and \" are escapes, since clients send the backslashes of
 * a path as they are. Fails with invalid_argument on bad syntax, a repeat or a NUL.
 */
int parameters_get(struct span header, const char *name, char **value, struct error *);

/* Adds "; name=value", in the plainest form that can carry the value. */
void parameters_add(struct buf *, const char *name, struct span value);
