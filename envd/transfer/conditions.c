#include "transfer/conditions.h"

#define HTTP_DATE "%a, %d %b %Y %H:%M:%S GMT"

/* False if the header is absent or is not a date, in which case it is to be ignored. */
static bool
get_date(const struct http_request *request, const char *name, time_t *date)
{
	static const char *const formats[] = {
	    HTTP_DATE, "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"};
	const char *value = http_header(request, name);

	for (size_t i = 0; value != NULL && i < countof(formats); i++) {
		struct tm fields = {0};
		const char *rest = strptime(value, formats[i], &fields);

		if (rest != NULL && rest[0] == '\0') {
			*date = timegm(&fields);
			return true;
		}
	}
	return false;
}

bool
conditions_are_present(const struct http_request *request)
{
	return http_header(request, "if-match") != NULL ||
	    http_header(request, "if-none-match") != NULL ||
	    http_header(request, "if-modified-since") != NULL ||
	    http_header(request, "if-unmodified-since") != NULL;
}

int
conditions_status(const struct http_request *request, time_t modified)
{
	const char *match = http_header(request, "if-match");
	const char *none_match = http_header(request, "if-none-match");
	time_t date;

	if (match != NULL && strcmp(match, "*") != 0)
		return 412;
	if (match == NULL && get_date(request, "if-unmodified-since", &date) && modified > date)
		return 412;
	if (none_match != NULL)
		return strcmp(none_match, "*") == 0 ? 304 : 200;
	return get_date(request, "if-modified-since", &date) && modified <= date ? 304 : 200;
}

const char *
conditions_range(const struct http_request *request, time_t modified)
{
	time_t date;

	if (http_header(request, "if-range") != NULL &&
	    !(get_date(request, "if-range", &date) && date == modified))
		return NULL;
	return http_header(request, "range");
}

void
conditions_add_validator(struct http_request *request, time_t modified)
{
	char text[64];
	struct tm fields;

	if (gmtime_r(&modified, &fields) != NULL &&
	    strftime(text, sizeof text, HTTP_DATE, &fields) > 0)
		http_add_header(request, "Last-Modified", text);
}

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
