/*
 * Writes compact JSON straight into a buffer, and puts in the commas. Inside an object each value
 * takes its key; elsewhere the key is NULL. Bytes that are not UTF-8 become U+FFFD.
 *
 *	struct json_writer json = {.out = &buf};
 */
#pragma once

#include "base/buf.h"

struct json_writer {
	struct buf *out;
	bool after_value;
};

void json_begin_object(struct json_writer *, const char *key);
void json_end_object(struct json_writer *);
void json_begin_array(struct json_writer *, const char *key);
void json_end_array(struct json_writer *);

void json_put_string(struct json_writer *, const char *key, const char *text);
void json_put_span(struct json_writer *, const char *key, struct span text);
void json_put_int(struct json_writer *, const char *key, int64_t value);
void json_put_uint(struct json_writer *, const char *key, uint64_t value);
void json_put_bool(struct json_writer *, const char *key, bool value);
/* A key alone. The value that follows takes NULL for its own. */
void json_put_key(struct json_writer *, struct span key);
/* Starts a value that the caller adds to the returned buffer, as JSON of its own making. */
struct buf *json_put_raw(struct json_writer *, const char *key);
