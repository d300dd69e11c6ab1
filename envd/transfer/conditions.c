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
