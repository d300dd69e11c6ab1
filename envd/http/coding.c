/* Content codings: which one a body has, and which a client will take. */
#include "http/http.h"

static unsigned
coding_of(struct span name)
{
	if (span_is_nocase(name, "gzip") || span_is_nocase(name, "x-gzip"))
		return HTTP_CODING_GZIP;
	return span_is_nocase(name, "identity") ? HTTP_CODING_IDENTITY : 0;
}

unsigned
http_named_coding(const char *value)
{
	struct span name = span_trim(span_of(value));

	return name.len == 0 ? HTTP_CODING_IDENTITY : coding_of(name);
}

static bool
has_zero_weight(struct span parameters)
{
	struct span weight = span_trim(parameters);

	if (!span_skip_prefix(&weight, "q=0"))
		return false;
	while (span_skip_prefix(&weight, ".") || span_skip_prefix(&weight, "0"))
		continue;
	return weight.len == 0;
}

unsigned
http_accepted_codings(const char *value)
{
	unsigned named = 0, accepted = 0, unnamed = HTTP_CODING_IDENTITY;

	for (struct span items = span_of(value); items.len > 0;) {
		struct span item = span_cut(&items, ',');
		struct span name = span_trim(span_cut(&item, ';'));
		unsigned allowed =
		    has_zero_weight(item) ? 0 : HTTP_CODING_IDENTITY | HTTP_CODING_GZIP;

		if (span_is(name, "*"))
			unnamed = allowed;
		named |= coding_of(name);
		accepted |= coding_of(name) & allowed;
	}
	return accepted | (unnamed & ~named);
}
