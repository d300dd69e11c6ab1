/*
 * A pull parser that allocates nothing: strings are unescaped where they lie, so the text is
 * changed and must outlive what is read from it. The first failure fills in the error, as
 * invalid_argument, and every later call returns false; so check once, with json_finish.
 *
 *	json_reader_init(&json, text, len, error);
 *	json_enter_object(&json);
 *	while ((key = json_next_member(&json)) != NULL)
 *		if (strcmp(key, "path") == 0)
 *			path = json_read_string(&json);
 *		else
 *			json_skip(&json);
 *	return json_finish(&json);
 */
#pragma once

#include "base/error.h"

enum json_kind {
	JSON_INVALID,
	JSON_NULL,
	JSON_BOOL,
	JSON_NUMBER,
	JSON_STRING,
	JSON_ARRAY,
	JSON_OBJECT,
};

struct json_reader {
	char *start, *at, *end;
	const char *key; /* the latest, to name in errors */
	unsigned depth;
	bool at_first_item;
	bool failed;
	struct error *error;
};

void json_reader_init(struct json_reader *, char *text, size_t len, struct error *);
/* Fails if anything did, or if more than white space is left. */
int json_finish(struct json_reader *);
/* Records a failure of the caller's own, at the current place. Returns false. */
bool json_fail(struct json_reader *, const char *problem);

enum json_kind json_peek(struct json_reader *);
bool json_skip(struct json_reader *);
/* Steps over the next value only if it is null. */
bool json_skip_null(struct json_reader *);

bool json_enter_object(struct json_reader *);
/* The next key, whose value must then be read or skipped; NULL after the last. */
char *json_next_member(struct json_reader *);
bool json_enter_array(struct json_reader *);
bool json_next_element(struct json_reader *);

/* NULL on failure, which includes a NUL or invalid UTF-8 in the string. */
char *json_read_string(struct json_reader *);
bool json_read_bool(struct json_reader *, bool *value);
/* A whole number in any notation, such as 100, 100.0 or 1e2, bare or in quotes. */
bool json_read_int(struct json_reader *, int64_t min, int64_t max, int64_t *value);
bool json_read_uint(struct json_reader *, uint64_t max, uint64_t *value);
