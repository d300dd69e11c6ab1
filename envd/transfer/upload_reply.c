#include "transfer/upload_reply.h"

#include <isa-l/crc.h>

#include "base/alloc.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/path.h"
#include "transfer/body_producer.h"

#define FIRST_SLOTS ((size_t)16)

struct receipt {
	struct metadata metadata;
	/* For each file: a byte that says whether it has the metadata, its path, and a NUL. */
	struct buf records;
	size_t count, latest;
	/* An open hash table of the paths' offsets. base/table would take four times the memory. */
	uint32_t *slots;
	size_t slot_count;

	struct feed_source source;
	struct json_writer json;
	size_t replied;
};

struct receipt *
receipt_new(struct metadata *metadata)
{
	struct receipt *receipt = xmalloc(sizeof *receipt);

	*receipt = (struct receipt){.metadata = *metadata, .records = {.max = UPLOAD_PATHS_BYTES}};
	*metadata = (struct metadata){0};
	return receipt;
}

void
receipt_free(struct receipt *receipt)
{
	if (receipt == NULL)
		return;
	metadata_free(&receipt->metadata);
	buf_free(&receipt->records);
	free(receipt->slots);
	free(receipt);
}

const struct metadata *
receipt_metadata(const struct receipt *receipt)
{
	return &receipt->metadata;
}

/* The slot that holds the path, or the empty one where it belongs. */
static uint32_t *
slot_of(const struct receipt *receipt, const char *path)
{
	size_t index = crc32_gzip_refl(0, (const unsigned char *)path, strlen(path));

	for (;; index++) {
		uint32_t *slot = &receipt->slots[index & (receipt->slot_count - 1)];

		if (*slot == 0 || strcmp(receipt->records.data + *slot, path) == 0)
			return slot;
	}
}

static void
grow_table(struct receipt *receipt)
{
	free(receipt->slots);
	receipt->slot_count = max_size(receipt->slot_count * 2, FIRST_SLOTS);
	receipt->slots = xcalloc(receipt->slot_count, sizeof *receipt->slots);
	for (size_t at = 0; at < receipt->records.len;) {
		const char *path = receipt->records.data + at + 1;

		*slot_of(receipt, path) = (uint32_t)at + 1;
		at += strlen(path) + 2;
	}
}

int
receipt_add(struct receipt *receipt, const char *path, struct error *error)
{
	if (receipt->count >= receipt->slot_count / 2)
		grow_table(receipt);
	uint32_t *slot = slot_of(receipt, path);
	if (*slot != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "path '%s' comes twice in one upload; only the first was written", path);

	receipt->latest = receipt->records.len;
	buf_add_char(&receipt->records, false);
	buf_add(&receipt->records, path, strlen(path) + 1);
	if (buf_check(&receipt->records, "the list of this upload's paths", error) != 0)
		return -1;
	*slot = (uint32_t)receipt->latest + 1;
	receipt->count++;
	return 0;
}

void
receipt_confirm_metadata(struct receipt *receipt)
{
	receipt->records.data[receipt->latest] = true;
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
fill_reply(struct feed_source *source, struct buf *block, struct error *error)
{
	struct receipt *receipt = container_of(source, struct receipt, source);

	(void)error;
	receipt->json.out = block;
	if (receipt->replied == 0)
		json_begin_array(&receipt->json, NULL);
	while (receipt->replied < receipt->records.len) {
		const char *record = receipt->records.data + receipt->replied;

		if (block->len >= FEED_BLOCK_BYTES)
			return 1;
		put_entry(&receipt->json, record + 1, record[0] ? &receipt->metadata : NULL);
		receipt->replied += strlen(record + 1) + 2;
	}
	json_end_array(&receipt->json);
	return 0;
}

static void
close_reply(struct feed_source *source)
{
	receipt_free(container_of(source, struct receipt, source));
}

/* The type is text because E2B's daemon says so, and clients have been written against that. */
void
receipt_reply(struct receipt *receipt, struct http_request *request)
{
	struct buf body = {0};

	if (fill_reply(&receipt->source, &body, NULL) == 0) {
		http_reply_buf(request, 200, HTTP_TEXT, &body);
		receipt_free(receipt);
		return;
	}
	buf_free(&body);
	receipt->replied = 0;
	receipt->json = (struct json_writer){0};
	receipt->source = (struct feed_source){fill_reply, close_reply};
	http_add_header(request, "Content-Type", HTTP_TEXT);
	feed_start(request, 200, HTTP_CODING_IDENTITY, &receipt->source);
}

void
receipt_reply_one(struct http_request *request, const char *path)
{
	struct buf body = {0};

	put_entry(&(struct json_writer){.out = &body}, path, NULL);
	http_reply_buf(request, 200, HTTP_JSON, &body);
}
