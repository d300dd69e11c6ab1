#include "transfer/ranges.h"

#include "base/span.h"

/* Reads "first-last", "first-" or "-count". One that lies outside the file comes out empty. */
static bool
parse_one(struct span text, uint64_t size, struct range *range)
{
	uint64_t first, last = UINT64_MAX, count;

	if (memchr(text.data, '-', text.len) == NULL)
		return false;
	struct span before = span_trim(span_cut(&text, '-')), after = span_trim(text);

	if (before.len == 0) {
		if (!span_to_u64(after, &count))
			return false;
		count = min_size(count, size);
		*range = (struct range){size - count, count};
		return true;
	}
	if (!span_to_u64(before, &first) || (after.len > 0 && !span_to_u64(after, &last)) ||
	    last < first)
		return false;
	*range = (struct range){first, first < size ? min_size(last, size - 1) - first + 1 : 0};
	return true;
}

int
ranges_parse(const char *header, uint64_t file_size, struct ranges *ranges)
{
	struct span rest = span_of(header);
	uint64_t total = 0;
	size_t count = 0;

	ranges->count = 0;
	if (file_size == 0 || !span_skip_prefix(&rest, "bytes="))
		return 200;
	while (rest.len > 0) {
		struct span text = span_trim(span_cut(&rest, ','));
		struct range range = {0};

		if (text.len > 0 && !parse_one(text, file_size, &range))
			return 416;
		if (range.length == 0)
			continue;
		/* Overlapping ranges must not multiply the file. */
		if (count == DOWNLOAD_MAX_RANGES || range.length > file_size - total)
			return 200;
		total += range.length;
		ranges->items[count++] = range;
	}
	ranges->count = count;
	return count > 0 ? 206 : 416;
}
