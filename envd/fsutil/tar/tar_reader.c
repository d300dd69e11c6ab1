/*
 * An entry is any number of blocks that describe it (a pax header, GNU long names), its header
 * block, a sparse file's map, and its content, each filled up to a whole block. A block of zeros
 * ends the archive.
 */
#include "fsutil/tar/tar_reader.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/gzip.h"
#include "base/limits.h"
#include "fsutil/tar/tar.h"
#include "fsutil/tar/tar_fields.h"

#define INFLATED_BYTES (256 * KIB)
#define GZIP_FIRST_BYTE 0x1f
#define BAD_MAP "its map of holes is not valid"

enum tar_place {
	IN_HEADER,
	IN_DESCRIPTION,
	IN_EXTENT_BLOCK, /* a map in GNU tar's own format */
	IN_EXTENT_LINES, /* one in pax: a count, then offsets and sizes, a line each */
	IN_CONTENT,
	AFTER_END,
};

struct tar_extent {
	uint64_t offset, size;
};

struct tar_reader {
	const struct tar_handler *handler;
	void *context;
	struct gzip_reader *gzip;
	char *inflated;
	bool has_input;

	enum tar_place place;
	union {
		struct tar_header header;
		struct tar_extent_block extent_block;
		char bytes[TAR_BLOCK_BYTES];
	};
	size_t filled;
	uint64_t skip; /* bytes to pass over before the place is reached */
	uint64_t left; /* of the description, or of what is stored of the content */

	struct buf text; /* a description, or a line of a map */
	struct tar_fields fields;
	struct buf previous_name;
	size_t entries;

	/* Of struct tar_extent. A file that is not sparse has one. */
	struct buf map;
	size_t map_read;    /* bytes of it whose content has been passed on */
	uint64_t map_lines; /* still to come; 0 before the count */
};

struct tar_reader *
tar_reader_new(const struct tar_handler *handler, void *context)
{
	struct tar_reader *reader = xcalloc(1, sizeof *reader);

	reader->handler = handler;
	reader->context = context;
	reader->text.max = reader->map.max = ARCHIVE_HEADER_BYTES;
	return reader;
}

void
tar_reader_free(struct tar_reader *reader)
{
	if (reader == NULL)
		return;
	free(reader->gzip);
	free(reader->inflated);
	buf_free(&reader->text);
	tar_fields_free(&reader->fields);
	buf_free(&reader->previous_name);
	buf_free(&reader->map);
	free(reader);
}

static int
fail(struct tar_reader *reader, const char *problem, struct error *error)
{
	if (reader->fields.member.name != NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT, "cannot unpack '%s': %s",
		    reader->fields.member.name, problem);
	if (reader->entries > 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "cannot unpack the entry after '%s': %s", buf_text(&reader->previous_name),
		    problem);
	return error_set(
	    error, ERROR_INVALID_ARGUMENT, "cannot unpack the first entry: %s", problem);
}

/* Names the compression, if the first header is missing or wrong because of one that we lack. */
static int
fail_in_header(struct tar_reader *reader, const char *problem, struct error *error)
{
	static const char formats[][2][7] = {
	    {"\3757zXZ", "xz"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"BZh", "bzip2"}};

	for (size_t i = 0;
	     i < countof(formats) && reader->entries == 0 && reader->place == IN_HEADER; i++) {
		if (strncmp(reader->bytes, formats[i][0], strlen(formats[i][0])) == 0)
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "the archive is compressed with %s: send it plain or gzipped",
			    formats[i][1]);
	}
	return fail(reader, problem, error);
}

static int
fail_over_limit(struct tar_reader *reader, const char *what, size_t limit, struct error *error)
{
	error_set(error, ERROR_INVALID_ARGUMENT, "it is over the limit of %zu %s", limit, what);
	return fail(reader, error->message, error);
}

static int
end_member(struct tar_reader *reader, struct error *error)
{
	if (reader->handler->end(reader->context, error) != 0)
		return -1;
	buf_free(&reader->previous_name);
	reader->previous_name = buf_take(&reader->fields.name);
	reader->entries++;
	reader->skip = reader->left + tar_padding(reader->fields.stored_size);
	tar_fields_free(&reader->fields);
	reader->map.len = reader->map_read = 0;
	reader->place = IN_HEADER;
	return 0;
}

/* Passes on what the input has of the content, and ends the member if that is all. */
static int
read_content(struct tar_reader *reader, struct span *input, struct error *error)
{
	for (; reader->map_read < reader->map.len; reader->map_read += sizeof(struct tar_extent)) {
		struct tar_extent *extent = (void *)(reader->map.data + reader->map_read);
		struct span part = {input->data, min_size(input->len, extent->size)};

		if (part.len > 0 &&
		    reader->handler->content(reader->context, extent->offset, part, error) != 0)
			return -1;
		span_advance(input, part.len);
		reader->left -= part.len;
		extent->offset += part.len;
		if ((extent->size -= part.len) > 0)
			return 0;
	}
	return end_member(reader, error);
}

static int
begin_member(struct tar_reader *reader, struct error *error)
{
	const struct tar_member *member = &reader->fields.member;
	const struct tar_extent *map = (const void *)reader->map.data;
	uint64_t end = 0, stored = 0;

	if (buf_check(&reader->map, "its map of holes", error) != 0)
		return fail(reader, error->message, error);
	for (size_t i = 0; i < reader->map.len / sizeof *map; i++) {
		if (map[i].offset < end || map[i].offset > member->size ||
		    map[i].size > member->size - map[i].offset)
			return fail(reader, BAD_MAP, error);
		end = map[i].offset + map[i].size;
		stored += map[i].size;
	}
	if (S_ISREG(member->mode) && stored != reader->left)
		return fail(reader, BAD_MAP, error);
	reader->place = IN_CONTENT;
	if (reader->handler->begin(reader->context, member, error) != 0)
		return -1;
	return read_content(reader, &(struct span){"", 0}, error);
}

static int
read_extents(struct tar_reader *reader, const struct tar_extent_field *extents, size_t count,
    bool has_more, struct error *error)
{
	for (size_t i = 0; i < count && extents[i].size[0] != '\0'; i++) {
		struct tar_extent extent;

		if (!tar_fields_size(extents[i].offset, &extent.offset) ||
		    !tar_fields_size(extents[i].size, &extent.size))
			return fail(reader, BAD_MAP, error);
		buf_add(&reader->map, &extent, sizeof extent);
	}
	reader->place = IN_EXTENT_BLOCK;
	return has_more ? 0 : begin_member(reader, error);
}

static int
read_extent_lines(struct tar_reader *reader, struct error *error)
{
	if (reader->left < TAR_BLOCK_BYTES)
		return fail(reader, BAD_MAP, error);
	reader->left -= TAR_BLOCK_BYTES;
	for (size_t i = 0; i < TAR_BLOCK_BYTES; i++) {
		uint64_t number;

		if (reader->bytes[i] != '\n') {
			buf_add_char(&reader->text, reader->bytes[i]);
			continue;
		}
		if (reader->text.failed || !span_to_u64(buf_span(&reader->text), &number) ||
		    number > INT64_MAX)
			return fail(reader, BAD_MAP, error);
		reader->text.len = 0;
		if (reader->map_lines == 0)
			reader->map_lines = 2 * number + 1;
		else
			buf_add(&reader->map, &number, sizeof number);
		if (--reader->map_lines == 0)
			return begin_member(reader, error);
	}
	return 0;
}

static int
read_member_header(struct tar_reader *reader, struct error *error)
{
	const struct tar_header *header = &reader->header;
	struct tar_fields *fields = &reader->fields;
	const char *problem = tar_fields_add_header(fields, header);

	if (problem != NULL)
		return fail(reader, problem, error);
	if (reader->entries == ARCHIVE_ENTRIES_MAX)
		return fail_over_limit(reader, "entries in an archive", ARCHIVE_ENTRIES_MAX, error);
	reader->left = fields->stored_size;
	if (header->type == TAR_GNU_SPARSE)
		return read_extents(reader, header->gnu.extents, countof(header->gnu.extents),
		    header->gnu.has_more, error);
	if (fields->has_sparse_map) {
		reader->place = IN_EXTENT_LINES;
		return 0;
	}
	buf_add(
	    &reader->map, &(struct tar_extent){0, fields->member.size}, sizeof(struct tar_extent));
	return begin_member(reader, error);
}

static bool
is_zeros(struct span bytes)
{
	return bytes.data[0] == '\0' && memcmp(bytes.data, bytes.data + 1, bytes.len - 1) == 0;
}

static int
read_header(struct tar_reader *reader, struct error *error)
{
	const struct tar_header *header = &reader->header;
	bool is_ignored = header->type == TAR_GLOBAL || header->type == TAR_GNU_LABEL;

	if (is_zeros((struct span){reader->bytes, TAR_BLOCK_BYTES})) {
		reader->place = AFTER_END;
		return 0;
	}
	if (!tar_fields_checksum_is_right(header))
		return fail_in_header(reader,
		    reader->entries > 0 ? "the checksum of its header is wrong"
					: "this is not a tar archive, plain or gzipped",
		    error);
	if (!is_ignored && header->type != TAR_EXTENDED && header->type != TAR_GNU_LONG_NAME &&
	    header->type != TAR_GNU_LONG_LINK)
		return read_member_header(reader, error);

	if (!tar_fields_size(header->size, &reader->left))
		return fail(reader, "the size of its header is not valid", error);
	if (is_ignored && (reader->handler->global == NULL || header->type != TAR_GLOBAL))
		reader->skip = reader->left + tar_padding(reader->left);
	else if (reader->left > ARCHIVE_HEADER_BYTES)
		return fail_over_limit(reader, "bytes in a header", ARCHIVE_HEADER_BYTES, error);
	else
		reader->place = IN_DESCRIPTION;
	return 0;
}

static int
read_description(struct tar_reader *reader, struct span *input, struct error *error)
{
	struct tar_fields *fields = &reader->fields;
	size_t count = min_size(input->len, reader->left);
	const char *problem = NULL;

	buf_add(&reader->text, input->data, count);
	span_advance(input, count);
	if (buf_check(&reader->text, "a header of the archive", error) != 0)
		return -1;
	if ((reader->left -= count) > 0)
		return 0;

	struct span text = buf_span(&reader->text);
	if (reader->header.type == TAR_EXTENDED) {
		problem = tar_fields_add_records(fields, text);
	} else if (reader->header.type == TAR_GLOBAL) {
		reader->handler->global(reader->context, text);
	} else {
		struct buf *name =
		    reader->header.type == TAR_GNU_LONG_NAME ? &fields->name : &fields->link;

		name->len = 0;
		buf_add(name, text.data, strnlen(text.data, text.len));
	}
	reader->skip = tar_padding(text.len);
	reader->place = IN_HEADER;
	buf_free(&reader->text);
	if (max_size(fields->name.len, fields->link.len) > ARCHIVE_NAME_BYTES)
		return fail_over_limit(reader, "bytes in a name", ARCHIVE_NAME_BYTES, error);
	return problem != NULL ? fail(reader, problem, error) : 0;
}

static int
read_block(struct tar_reader *reader, struct span *input, struct error *error)
{
	const struct tar_extent_block *block = &reader->extent_block;
	size_t count = min_size(input->len, TAR_BLOCK_BYTES - reader->filled);

	memcpy(reader->bytes + reader->filled, input->data, count);
	span_advance(input, count);
	if ((reader->filled += count) < TAR_BLOCK_BYTES)
		return 0;
	reader->filled = 0;
	if (reader->place == IN_EXTENT_BLOCK)
		return read_extents(
		    reader, block->extents, countof(block->extents), block->has_more, error);
	return (reader->place == IN_HEADER ? read_header : read_extent_lines)(reader, error);
}

static int
add_plain(struct tar_reader *reader, struct span input, struct error *error)
{
	int result = 0;

	while (input.len > 0 && result == 0) {
		size_t skipped = min_size(input.len, reader->skip);

		reader->skip -= skipped;
		if (skipped > 0)
			span_advance(&input, skipped);
		else if (reader->place == IN_DESCRIPTION)
			result = read_description(reader, &input, error);
		else if (reader->place == IN_CONTENT)
			result = read_content(reader, &input, error);
		else if (reader->place != AFTER_END)
			result = read_block(reader, &input, error);
		else /* A second archive here would otherwise be lost without a word. */
			return is_zeros(input)
			    ? 0
			    : fail(reader, "it follows the archive's end", error);
	}
	return result;
}

int
tar_reader_add(struct tar_reader *reader, struct span piece, struct error *error)
{
	ssize_t got;

	/* A plain archive begins with a name, and hardly with a control character. */
	if (!reader->has_input && piece.len > 0 && piece.data[0] == GZIP_FIRST_BYTE) {
		reader->gzip = gzip_reader_new();
		reader->inflated = xmalloc(INFLATED_BYTES);
	}
	reader->has_input |= piece.len > 0;
	if (reader->gzip == NULL)
		return add_plain(reader, piece, error);
	while (
	    (got = gzip_read(reader->gzip, &piece, reader->inflated, INFLATED_BYTES, error)) > 0) {
		if (add_plain(reader, (struct span){reader->inflated, (size_t)got}, error) != 0)
			return -1;
	}
	return got < 0 ? fail(reader, error->message, error) : 0;
}

int
tar_reader_finish(struct tar_reader *reader, struct error *error)
{
	if (reader->place != AFTER_END)
		return fail_in_header(reader, "the archive is cut off", error);
	if (reader->gzip != NULL && gzip_reader_finish(reader->gzip, error) != 0)
		return fail(reader, error->message, error);
	return 0;
}
