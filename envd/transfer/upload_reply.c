#include "transfer/upload_reply.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/path.h"

#define FIRST_SLOTS ((size_t)16)

struct upload_reply *
upload_reply_new(void)
{
	struct upload_reply *reply = xcalloc(1, sizeof *reply);

	reply->records.max = UPLOAD_PATHS_BYTES;
	return reply;
}

void
upload_reply_free(struct upload_reply *reply)
{
	if (reply == NULL)
		return;
	metadata_free(&reply->metadata);
	buf_free(&reply->records);
	free(reply->slots);
	free(reply);
}

/* The slot that holds the path, or the empty one where it belongs. */
static uint32_t *
slot_of(const struct upload_reply *reply, const char *path)
{
	size_t index = crc32_gzip_refl(0, (const unsigned char *)path, strlen(path));

	for (;; index++) {
		uint32_t *slot = &reply->slots[index & (reply->slot_count - 1)];

		if (*slot == 0 || strcmp(reply->records.data + *slot, path) == 0)
			return slot;
	}
}

static void
grow_table(struct upload_reply *reply)
{
	free(reply->slots);
	reply->slot_count = max_size(reply->slot_count * 2, FIRST_SLOTS);
	reply->slots = xcalloc(reply->slot_count, sizeof *reply->slots);
	for (size_t at = 0; at < reply->records.len;) {
		const char *path = reply->records.data + at + 1;

		*slot_of(reply, path) = (uint32_t)at + 1;
		at += strlen(path) + 2;
	}
}

int
upload_reply_add(struct upload_reply *reply, const char *path, struct error *error)
{
	if (reply->count >= reply->slot_count / 2)
		grow_table(reply);
	uint32_t *slot = slot_of(reply, path);
	if (*slot != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "path '%s' comes twice in one upload; only the first was written", path);

	size_t start = reply->records.len;
	buf_add_char(&reply->records, false);
	buf_add(&reply->records, path, strlen(path) + 1);
	if (buf_check(&reply->records, "the list of this upload's paths", error) != 0)
		return -1;
	reply->latest = start;
	*slot = (uint32_t)start + 1;
	reply->count++;
	return 0;
}

void
upload_reply_confirm_metadata(struct upload_reply *reply)
{
	reply->records.data[reply->latest] = true;
}

/* Older Python SDKs throw on any key beyond these. */
static void
put_entry(struct json_writer *json, const char *path, const struct metadata *metadata)
{
	json_begin_object(json, NULL);
	if (metadata != NULL) {
		json_begin_object(json, "metadata");
		for (struct metadata_item item = {0}; metadata_next(metadata, &item);)
			json_put_string(json, item.key, item.value);
		json_end_object(json);
	}
	json_put_span(json, "name", path_base(path));
	json_put_string(json, "path", path);
	json_put_string(json, "type", "file");
	json_end_object(json);
}

static int
fill_reply(struct body_source *source, struct buf *block, UNUSED struct error *error)
{
	struct upload_reply *reply = container_of(source, struct upload_reply, source);

	reply->json.out = block;
	if (reply->replied == 0)
		json_begin_array(&reply->json, NULL);
	while (reply->replied < reply->records.len) {
		const char *record = reply->records.data + reply->replied;

		if (block->len >= BODY_BLOCK_BYTES)
			return 1;
		put_entry(&reply->json, record + 1, record[0] ? &reply->metadata : NULL);
		reply->replied += strlen(record + 1) + 2;
	}
	json_end_array(&reply->json);
	return 0;
}

static void
close_reply(struct body_source *source)
{
	upload_reply_free(container_of(source, struct upload_reply, source));
}

/* The type is text because E2B's daemon says so, and clients have been written against that. */
void
upload_reply_send(struct upload_reply *reply, struct http_request *request)
{
	struct buf body = {0};

	if (fill_reply(&reply->source, &body, NULL) == 0) {
		http_reply_buf(request, 200, HTTP_TEXT, &body);
		upload_reply_free(reply);
		return;
	}
	buf_free(&body);
	reply->replied = 0;
	reply->json = (struct json_writer){0};
	reply->source = (struct body_source){.fill = fill_reply, .close = close_reply};
	http_add_header(request, "Content-Type", HTTP_TEXT);
	http_start(request, 200, HTTP_LENGTH_UNKNOWN);
	body_producer_start(request, HTTP_CODING_IDENTITY, &reply->source);
}

void
upload_reply_send_one(struct http_request *request, const char *path)
{
	struct buf body = {0};

	put_entry(&(struct json_writer){.out = &body}, path, NULL);
	http_reply_buf(request, 200, HTTP_JSON, &body);
}

void
upload_reply_send_totals(struct http_request *request, const struct unpack_totals *totals)
{
	struct buf body = {0};

	buf_printf(&body, "{\"entries\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"skipped\":%" PRIu64 "}",
	    totals->entries, totals->bytes, totals->skipped);
	http_reply_buf(request, 200, HTTP_JSON, &body);
}
