#include "fsutil/tar/tar.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "fsutil/tar/tar_header.h"

size_t
tar_padding(uint64_t size)
{
	return (TAR_BLOCK_BYTES - size % TAR_BLOCK_BYTES) % TAR_BLOCK_BYTES;
}

void
tar_add_zeros(struct buf *out, size_t count)
{
	memset(buf_reserve(out, count), 0, count);
	out->len += count;
}

static size_t
digits_of(size_t number)
{
	return (size_t)snprintf(NULL, 0, "%zu", number);
}

/* "length keyword=value\n", where the length counts its own digits. */
static void
add_record(struct buf *records, const char *keyword, struct span value)
{
	size_t rest = strlen(keyword) + value.len + strlen(" =\n");

	buf_printf(records, "%zu %s=", rest + digits_of(rest + digits_of(rest)), keyword);
	buf_add(records, value.data, value.len);
	buf_add_char(records, '\n');
}

/* Fills all but the field's last byte. Returns whether the number fits; if not, it is left 0. */
static bool
put_octal(char *field, size_t size, uint64_t value)
{
	bool fits = value >> 3 * (size - 1) == 0;

	for (size_t i = size - 1; i-- > 0; value >>= 3)
		field[i] = (char)('0' + (fits ? value & 7 : 0));
	return fits;
}

static void
put_number(char *field, size_t size, int64_t value, struct buf *records, const char *keyword)
{
	char text[24];

	if (put_octal(field, size, (uint64_t)value))
		return;
	snprintf(text, sizeof text, "%" PRId64, value);
	add_record(records, keyword, span_of(text));
}

static void
put_text(char *field, size_t size, const char *text, struct buf *records, const char *keyword)
{
	struct span value = span_of(text);

	memcpy(field, value.data, min_size(value.len, size - 1));
	if (value.len >= size)
		add_record(records, keyword, value);
}

static void
put_metadata(const struct metadata *metadata, struct buf *records)
{
	for (struct metadata_item item = {0}; metadata_next(metadata, &item);) {
		struct buf keyword = {0};

		buf_add_text(&keyword, TAR_METADATA_KEYWORD);
		for (const char *c = item.key; *c != '\0'; c++)
			buf_printf(&keyword, *c == '=' || *c == '%' ? "%%%02X" : "%c", *c);
		add_record(records, buf_text(&keyword), (struct span){item.value, item.value_len});
		buf_free(&keyword);
	}
}

static char
type_of(const struct tar_entry *entry)
{
	switch (entry->status->st_mode & S_IFMT) {
	case S_IFDIR:
		return DIRTYPE;
	case S_IFLNK:
		return SYMTYPE;
	case S_IFIFO:
		return FIFOTYPE;
	case S_IFCHR:
		return CHRTYPE;
	case S_IFBLK:
		return BLKTYPE;
	default:
		return entry->link != NULL ? LNKTYPE : REGTYPE;
	}
}

static void
add_sealed(struct buf *out, struct tar_header *header)
{
	const unsigned char *bytes = (const unsigned char *)header;
	unsigned sum = 0;

	memcpy(header->magic, TMAGIC, sizeof header->magic);
	memset(header->version, '0', sizeof header->version);
	memset(header->checksum, ' ', sizeof header->checksum);
	for (size_t i = 0; i < sizeof *header; i++)
		sum += bytes[i];
	put_octal(header->checksum, sizeof header->checksum - 1, sum);
	header->checksum[sizeof header->checksum - 2] = '\0';
	buf_add(out, header, sizeof *header);
}

static void
add_extended(struct buf *out, char type, const struct buf *records)
{
	struct tar_header header = {.name = "PaxHeader", .mode = "0000644", .type = type};

	put_octal(header.size, sizeof header.size, records->len);
	add_sealed(out, &header);
	buf_add(out, records->data, records->len);
	tar_add_zeros(out, tar_padding(records->len));
}

void
tar_add_comment(struct buf *out, const char *text)
{
	struct buf records = {0};

	add_record(&records, "comment", span_of(text));
	add_extended(out, TAR_GLOBAL, &records);
	buf_free(&records);
}

uint64_t
tar_add_header(struct buf *out, const struct tar_entry *entry)
{
	const struct stat *status = entry->status;
	struct tar_header header = {.type = type_of(entry)};
	int64_t size = header.type == REGTYPE ? status->st_size : 0;
	char *name = xasprintf("%s%s", entry->name, header.type == DIRTYPE ? "/" : "");
	struct buf records = {0};

	put_text(header.name, sizeof header.name, name, &records, "path");
	put_text(header.link, sizeof header.link, entry->link, &records, "linkpath");
	put_text(header.owner, sizeof header.owner, entry->owner, &records, "uname");
	put_text(header.group, sizeof header.group, entry->group, &records, "gname");
	put_number(header.uid, sizeof header.uid, status->st_uid, &records, "uid");
	put_number(header.gid, sizeof header.gid, status->st_gid, &records, "gid");
	put_number(header.size, sizeof header.size, size, &records, "size");
	put_number(header.mtime, sizeof header.mtime, status->st_mtime, &records, "mtime");
	put_octal(header.mode, sizeof header.mode, status->st_mode & 07777);
	put_octal(header.major, sizeof header.major, major(status->st_rdev));
	put_octal(header.minor, sizeof header.minor, minor(status->st_rdev));
	put_metadata(entry->metadata, &records);

	if (records.len > 0)
		add_extended(out, TAR_EXTENDED, &records);
	add_sealed(out, &header);
	buf_free(&records);
	free(name);
	return (uint64_t)size;
}
