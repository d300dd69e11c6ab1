#include "base/timestamp.h"

#include <ctype.h>

#define FIRST_SECOND (-62135596800) /* 0001-01-01T00:00:00Z */
#define LAST_SECOND 253402300799    /* 9999-12-31T23:59:59Z */

static void
add_field(struct buf *out, long value, size_t width, char after)
{
	char text[10];

	for (size_t i = width; i-- > 0; value /= 10)
		text[i] = (char)('0' + value % 10);
	text[width] = after;
	buf_add(out, text, width + 1);
}

void
timestamp_add(struct buf *out, struct timespec time)
{
	struct tm date;

	if (time.tv_sec < FIRST_SECOND)
		time = (struct timespec){.tv_sec = FIRST_SECOND};
	if (time.tv_sec > LAST_SECOND)
		time = (struct timespec){.tv_sec = LAST_SECOND};
	gmtime_r(&time.tv_sec, &date);

	add_field(out, date.tm_year + 1900, 4, '-');
	add_field(out, date.tm_mon + 1, 2, '-');
	add_field(out, date.tm_mday, 2, 'T');
	add_field(out, date.tm_hour, 2, ':');
	add_field(out, date.tm_min, 2, ':');
	add_field(out, date.tm_sec, 2, time.tv_nsec != 0 ? '.' : 'Z');
	if (time.tv_nsec != 0) {
		size_t decimals = 9;

		for (; time.tv_nsec % 1000 == 0; time.tv_nsec /= 1000)
			decimals -= 3;
		add_field(out, time.tv_nsec, decimals, 'Z');
	}
}

static bool
cut_field(struct span *text, size_t width, uint64_t max, const char *after, int *value)
{
	uint64_t number;

	if (text->len < width || !span_to_u64((struct span){text->data, width}, &number) ||
	    number > max)
		return false;
	span_advance(text, width);
	*value = (int)number;
	return span_skip_prefix(text, after);
}

static bool
cut_fraction(struct span *text, long *nanoseconds)
{
	size_t count = 0;

	*nanoseconds = 0;
	if (!span_skip_prefix(text, "."))
		return true;
	for (long unit = 100000000; count < text->len && isdigit((unsigned char)text->data[count]);
	     unit /= 10)
		*nanoseconds += (text->data[count++] - '0') * unit;
	span_advance(text, count);
	return count > 0;
}

static bool
cut_offset(struct span *text, int *seconds)
{
	int hours, minutes;

	*seconds = 0;
	if (span_skip_prefix(text, "Z"))
		return true;
	bool west = span_skip_prefix(text, "-");
	if ((!west && !span_skip_prefix(text, "+")) || !cut_field(text, 2, 23, ":", &hours) ||
	    !cut_field(text, 2, 59, "", &minutes))
		return false;
	*seconds = (hours * 60 + minutes) * (west ? -60 : 60);
	return true;
}

bool
timestamp_parse(struct span text, struct timespec *time)
{
	struct tm date = {0};
	int year, month, offset;

	if (!cut_field(&text, 4, 9999, "-", &year) || !cut_field(&text, 2, 12, "-", &month) ||
	    !cut_field(&text, 2, 31, "T", &date.tm_mday) ||
	    !cut_field(&text, 2, 23, ":", &date.tm_hour) ||
	    !cut_field(&text, 2, 59, ":", &date.tm_min) ||
	    !cut_field(&text, 2, 59, "", &date.tm_sec) || !cut_fraction(&text, &time->tv_nsec) ||
	    !cut_offset(&text, &offset) || text.len > 0)
		return false;
	date.tm_year = year - 1900;
	date.tm_mon = month - 1;
	time->tv_sec = timegm(&date) - offset;
	/* timegm carries a day that the month lacks into another month. */
	return date.tm_mon == month - 1;
}
