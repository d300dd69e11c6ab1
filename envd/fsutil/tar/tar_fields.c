#include "fsutil/tar/tar_fields.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/limits.h"

#define NANOSECONDS 1000000000L
#define BAD_NUMBER "a number in its header is not valid"

void
tar_fields_free(struct tar_fields *fields)
{
	metadata_free(&fields->member.metadata);
	buf_free(&fields->name);
	buf_free(&fields->link);
	*fields = (struct tar_fields){0};
}

/* Octal digits among spaces; or, after a first bit of 1, two's complement in base 256. */
static bool
read_number(const char *field, size_t size, int64_t *value)
{
	const unsigned char *bytes = (const unsigned char *)field;

	if ((bytes[0] & 0x80) != 0) {
		*value = (bytes[0] & 0x3f) - (bytes[0] & 0x40);
		for (size_t i = 1; i < size; i++) {
			if (__builtin_mul_overflow(*value, 256, value))
				return false;
			*value += bytes[i];
		}
		return true;
	}
	struct span digits = span_trim((struct span){field, strnlen(field, size)});
	for (*value = 0; digits.len > 0; span_advance(&digits, 1)) {
		if (digits.data[0] < '0' || digits.data[0] > '7')
			return false;
		*value = *value * 8 + digits.data[0] - '0';
	}
	return true;
}

bool
tar_fields_size(const char field[12], uint64_t *size)
{
	int64_t value;
	bool is_valid = read_number(field, 12, &value) && value >= 0;

	*size = (uint64_t)value;
	return is_valid;
}

bool
tar_fields_checksum_is_right(const struct tar_header *header)
{
	const unsigned char *bytes = (const unsigned char *)header;
	unsigned sum = 0;
	int64_t stated;

	for (size_t i = 0; i < sizeof *header; i++)
		sum += bytes[i];
	/* The field itself counts as spaces. */
	for (size_t i = 0; i < sizeof header->checksum; i++)
		sum = sum + ' ' - (unsigned char)header->checksum[i];
	return read_number(header->checksum, sizeof header->checksum, &stated) && stated == sum;
}

/* Seconds, with an optional sign and fraction. */
static bool
read_time(struct span text, struct timespec *time)
{
	bool is_negative = text.len > 0 && text.data[0] == '-';
	int64_t seconds;
	long fraction = 0;

	if (!span_to_i64(span_cut(&text, '.'), &seconds) || seconds == INT64_MIN)
		return false;
	for (long unit = NANOSECONDS / 10; text.len > 0; unit /= 10, span_advance(&text, 1)) {
		if (!isdigit((unsigned char)text.data[0]))
			return false;
		fraction += (text.data[0] - '0') * unit;
	}
	*time = is_negative && fraction > 0 ? (struct timespec){seconds - 1, NANOSECONDS - fraction}
					    : (struct timespec){seconds, fraction};
	return true;
}

static const char *
read_size(struct span text, uint64_t *size)
{
	return span_to_u64(text, size) && *size <= INT64_MAX ? NULL : BAD_NUMBER;
}

static const char *
set_text(struct buf *text, struct span value)
{
	text->len = 0;
	buf_add(text, value.data, value.len);
	return strlen(buf_text(text)) < value.len ? "a name has a NUL in it" : NULL;
}

/* '=' and '%' in a key are written as %3D and %25, and bsdtar escapes more. */
static const char *
add_metadata(struct metadata *set, struct span key, struct span value)
{
	char plain[METADATA_KEY_BYTES + 1];
	size_t len = 0, total = value.len;

	for (; key.len > 0 && len < METADATA_KEY_BYTES; span_advance(&key, 1)) {
		plain[len++] = key.data[0];
		if (key.data[0] == '%' && key.len >= 3 && hex_value(key.data[1]) >= 0 &&
		    hex_value(key.data[2]) >= 0) {
			plain[len - 1] =
			    (char)(hex_value(key.data[1]) * 16 + hex_value(key.data[2]));
			span_advance(&key, 2);
		}
	}
	plain[len] = '\0';
	for (struct metadata_item item = {0}; metadata_next(set, &item);)
		total += strlen(item.key) + item.value_len;
	if (key.len > 0 || total + len > METADATA_TOTAL_BYTES)
		return "its metadata is over the limit";
	if (plain[0] == '\0' || strlen(plain) < len)
		return "a key of its metadata is not valid";
	metadata_append(set, plain, value);
	return NULL;
}

static const char *
add_sparse_record(struct tar_fields *fields, struct span keyword, struct span value)
{
	if (span_is(keyword, "name")) {
		fields->has_sparse_name = true;
		return set_text(&fields->name, value);
	}
	if (span_is(keyword, "realsize"))
		return read_size(value, &fields->member.size);
	if (span_is(keyword, "major") && span_is(value, "1"))
		fields->has_sparse_map = true;
	else if (!span_is(keyword, "minor"))
		return "it is sparse in an old pax format: use --sparse-version=1.0";
	return NULL;
}

static const char *
add_record(struct tar_fields *fields, struct span keyword, struct span value)
{
	if (span_skip_prefix(&keyword, TAR_METADATA_KEYWORD))
		return add_metadata(&fields->member.metadata, keyword, value);
	if (span_skip_prefix(&keyword, "GNU.sparse."))
		return add_sparse_record(fields, keyword, value);
	if (span_is(keyword, "path") && !fields->has_sparse_name)
		return set_text(&fields->name, value);
	if (span_is(keyword, "linkpath"))
		return set_text(&fields->link, value);
	/* An empty value takes back an earlier one. */
	if (span_is(keyword, "size") && (fields->has_stored_size = value.len > 0))
		return read_size(value, &fields->stored_size);
	if (span_is(keyword, "mtime") && (fields->has_mtime = value.len > 0))
		return read_time(value, &fields->member.mtime) ? NULL : BAD_NUMBER;
	return NULL;
}

/* Each is "length keyword=value\n", where the length counts all of it. */
const char *
tar_fields_add_records(struct tar_fields *fields, struct span records)
{
	const char *problem = NULL;

	while (records.len > 0 && problem == NULL) {
		struct span record = records, digits = span_cut(&record, ' ');
		uint64_t len;

		if (!span_to_u64(digits, &len) || len > records.len || len < digits.len + 2 ||
		    records.data[len - 1] != '\n')
			return "a record of its pax header has the wrong length";
		record.len = len - digits.len - 2;
		if (memchr(record.data, '=', record.len) == NULL)
			return "a record of its pax header has no value";
		struct span keyword = span_cut(&record, '=');
		problem = add_record(fields, keyword, record);
		span_advance(&records, len);
	}
	return problem;
}

static void
add_field(struct buf *text, const char *field, size_t size)
{
	buf_add(text, field, strnlen(field, size));
}

static mode_t
type_of(char type, const struct buf *name)
{
	switch (type) {
	case AREGTYPE:
	case REGTYPE:
		/* Before ustar, a slash was all that marked a directory. */
		return name->len > 0 && name->data[name->len - 1] == '/' ? S_IFDIR : S_IFREG;
	case CONTTYPE:
	case LNKTYPE:
	case TAR_GNU_SPARSE:
		return S_IFREG;
	case DIRTYPE:
	case TAR_GNU_DIRECTORY:
		return S_IFDIR;
	case SYMTYPE:
		return S_IFLNK;
	case FIFOTYPE:
		return S_IFIFO;
	case CHRTYPE:
		return S_IFCHR;
	case BLKTYPE:
		return S_IFBLK;
	default:
		return 0;
	}
}

const char *
tar_fields_add_header(struct tar_fields *fields, const struct tar_header *header)
{
	struct tar_member *member = &fields->member;
	int64_t mode, seconds;

	if (fields->name.len == 0) {
		/* GNU tar's own format keeps other things in place of the prefix. */
		if (memcmp(header->magic, TMAGIC, TMAGLEN) == 0 && header->prefix[0] != '\0') {
			add_field(&fields->name, header->prefix, sizeof header->prefix);
			buf_add_char(&fields->name, '/');
		}
		add_field(&fields->name, header->name, sizeof header->name);
	}
	if (fields->link.len == 0)
		add_field(&fields->link, header->link, sizeof header->link);
	member->name = buf_text(&fields->name);
	if (header->type == LNKTYPE || header->type == SYMTYPE)
		member->link = buf_text(&fields->link);

	if (!read_number(header->mode, sizeof header->mode, &mode) ||
	    !read_number(header->mtime, sizeof header->mtime, &seconds) ||
	    (!fields->has_stored_size && !tar_fields_size(header->size, &fields->stored_size)))
		return BAD_NUMBER;
	if (!fields->has_mtime)
		member->mtime.tv_sec = seconds;
	member->mode = type_of(header->type, &fields->name) | (mode_t)(mode & 07777);
	if ((member->mode & S_IFMT) == 0)
		return "its type is not one that can be unpacked";

	/* Some writers state a size for these, but none is followed by content. */
	if (header->type >= LNKTYPE && header->type <= FIFOTYPE)
		fields->stored_size = 0;
	if (!S_ISREG(member->mode) || member->link != NULL) {
		fields->has_sparse_map = false;
		member->size = 0;
	} else if (header->type == TAR_GNU_SPARSE) {
		return tar_fields_size(header->gnu.real_size, &member->size) ? NULL : BAD_NUMBER;
	} else if (!fields->has_sparse_map) {
		member->size = fields->stored_size;
	}
	return NULL;
}
