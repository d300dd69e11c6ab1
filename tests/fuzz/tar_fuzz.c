/* Archives. How the input is cut must make no difference, and content must lie within its file. */
#include <inttypes.h>

#include "fsutil/tar/tar_header.h"
#include "fsutil/tar/tar_reader.h"
#include "fuzz.h"

struct seen {
	struct buf text;
	const struct tar_member *member;
	uint64_t reached;
};

static int
on_begin(void *context, const struct tar_member *member, UNUSED struct error *error)
{
	struct seen *seen = context;

	require(seen->member == NULL, "an entry ends before the next begins");
	require(member->size <= INT64_MAX, "a size fits an offset");
	require(
	    member->mtime.tv_nsec >= 0 && member->mtime.tv_nsec < 1000000000, "a time is valid");
	seen->member = member;
	seen->reached = 0;
	buf_printf(&seen->text, "<%s|%s|%o|%" PRIu64 "|%" PRId64, member->name,
	    span_of(member->link).data, member->mode, member->size, (int64_t)member->mtime.tv_sec);
	for (struct metadata_item item = {0}; metadata_next(&member->metadata, &item);)
		buf_printf(&seen->text, "|%s=%s", item.key, item.value);
	return 0;
}

static int
on_content(void *context, uint64_t offset, struct span content, UNUSED struct error *error)
{
	struct seen *seen = context;

	require(seen->member != NULL && seen->member->link == NULL, "only a file has content");
	require(content.len > 0 && offset >= seen->reached, "content comes in order");
	require(offset + content.len <= seen->member->size, "content lies within the file");
	if (offset > seen->reached)
		buf_printf(&seen->text, "@%" PRIu64, offset);
	buf_add(&seen->text, content.data, content.len);
	seen->reached = offset + content.len;
	return 0;
}

static int
on_end(void *context, UNUSED struct error *error)
{
	struct seen *seen = context;

	seen->member = NULL;
	buf_add_char(&seen->text, '>');
	return 0;
}

static void
on_global(UNUSED void *context, UNUSED struct span records)
{
}

static int
parse(struct span input, size_t piece_size, struct seen *seen)
{
	static const struct tar_handler handler = {on_begin, on_content, on_end, on_global};
	struct tar_reader *reader = tar_reader_new(&handler, seen);
	struct error error;
	int result = 0;

	while (input.len > 0 && result == 0) {
		struct buf piece = exact_copy(next_piece(&input, piece_size));

		result = tar_reader_add(reader, buf_span(&piece), &error);
		buf_free(&piece);
	}
	if (result == 0)
		result = tar_reader_finish(reader, &error);
	tar_reader_free(reader);
	return result;
}

/* Few mutations of a header would otherwise get past its checksum. */
static void
repair_checksums(struct buf *archive)
{
	for (size_t at = 0; at + TAR_BLOCK_BYTES <= archive->len; at += TAR_BLOCK_BYTES) {
		struct tar_header *header = (struct tar_header *)(archive->data + at);
		unsigned sum = 0;

		if (memcmp(header->magic, TMAGIC, strlen(TMAGIC)) != 0)
			continue;
		memset(header->checksum, ' ', sizeof header->checksum);
		for (size_t i = 0; i < TAR_BLOCK_BYTES; i++)
			sum += (unsigned char)archive->data[at + i];
		snprintf(header->checksum, sizeof header->checksum, "%06o", sum & 0777777);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned piece_size;
	struct buf input = exact_copy(split_input(data, size, &piece_size));
	struct seen whole = {0}, pieces = {0};

	repair_checksums(&input);
	int result = parse(buf_span(&input), 0, &whole);
	require(parse(buf_span(&input), piece_size, &pieces) == result,
	    "pieces fail as the whole does");
	require(result != 0 || spans_match(buf_span(&whole.text), buf_span(&pieces.text)),
	    "pieces read as the whole does");
	buf_free(&whole.text);
	buf_free(&pieces.text);
	buf_free(&input);
	return 0;
}
