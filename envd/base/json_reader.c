#include "base/json_reader.h"

#include <ctype.h>

#include "base/limits.h"
#include "base/utf8.h"

/* A number as it was written. */
struct number {
	bool negative;
	struct span whole, fraction, exponent;
};

void
json_reader_init(struct json_reader *json, char *text, size_t len, struct error *error)
{
	static char nothing[1];

	if (len == 0)
		text = nothing;
	*json = (struct json_reader){.start = text, .at = text, .end = text + len, .error = error};
	if (len >= 3 && memcmp(text, UTF8_BYTE_ORDER_MARK, 3) == 0)
		json->at += 3;
}

bool
json_fail(struct json_reader *json, const char *problem)
{
	if (json->failed)
		return false;
	json->failed = true;
	if (json->key != NULL)
		error_set(json->error, ERROR_INVALID_ARGUMENT,
		    "invalid JSON at byte %td, near \"%.64s\": %s", json->at - json->start,
		    json->key, problem);
	else
		error_set(json->error, ERROR_INVALID_ARGUMENT, "invalid JSON at byte %td: %s",
		    json->at - json->start, problem);
	return false;
}

/* The next byte that is not white space; 0 at the end or after a failure. */
static char
peek_byte(struct json_reader *json)
{
	for (; !json->failed && json->at < json->end; json->at++) {
		char c = *json->at;

		if (c != ' ' && c != '\t' && c != '\n' && c != '\r')
			return c;
	}
	return '\0';
}

static bool
unexpected(struct json_reader *json, const char *expectation)
{
	return json_fail(json, json->at == json->end ? "the text ends too soon" : expectation);
}

static bool
take_byte(struct json_reader *json, char wanted)
{
	if (peek_byte(json) != wanted)
		return false;
	json->at++;
	return true;
}

static bool
take_word(struct json_reader *json, const char *word)
{
	size_t len = strlen(word);

	if (peek_byte(json) != word[0] || (size_t)(json->end - json->at) < len ||
	    memcmp(json->at, word, len) != 0)
		return false;
	json->at += len;
	return true;
}

int
json_finish(struct json_reader *json)
{
	peek_byte(json);
	if (json->at != json->end)
		json_fail(json, "there is more after the value");
	return json->failed ? -1 : 0;
}

enum json_kind
json_peek(struct json_reader *json)
{
	char c = peek_byte(json);

	switch (c) {
	case '{':
		return JSON_OBJECT;
	case '[':
		return JSON_ARRAY;
	case '"':
		return JSON_STRING;
	case 't':
	case 'f':
		return JSON_BOOL;
	case 'n':
		return JSON_NULL;
	default:
		return c == '-' || isdigit((unsigned char)c) ? JSON_NUMBER : JSON_INVALID;
	}
}

bool
json_skip_null(struct json_reader *json)
{
	return take_word(json, "null");
}

bool
json_read_bool(struct json_reader *json, bool *value)
{
	*value = take_word(json, "true");
	return *value || take_word(json, "false") || unexpected(json, "expected true or false");
}

static bool
take_code_unit(struct json_reader *json, uint64_t *unit)
{
	if (json->end - json->at < 6 || json->at[0] != '\\' || json->at[1] != 'u' ||
	    !span_to_hex((struct span){json->at + 2, 4}, unit))
		return false;
	json->at += 6;
	return true;
}

/* Returns how many bytes it wrote, or 0. It never writes more than it has read. */
static size_t
take_escape(struct json_reader *json, char *out)
{
	static const char escaped[] = "\"\\/bfnrt", plain[] = "\"\\/\b\f\n\r\t";
	const char *found =
	    json->end - json->at > 1 ? memchr(escaped, json->at[1], sizeof escaped - 1) : NULL;
	uint64_t point, low;

	if (found != NULL) {
		json->at += 2;
		*out = plain[found - escaped];
		return 1;
	}
	if (!take_code_unit(json, &point))
		return 0;
	if (point >= 0xd800 && point <= 0xdfff) {
		if (point > 0xdbff || !take_code_unit(json, &low) || low < 0xdc00 || low > 0xdfff)
			return 0;
		point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
	}
	return utf8_encode((uint32_t)point, out);
}

/* Unescapes in place. Returns NULL on failure. */
static char *
take_string(struct json_reader *json, bool allow_nul)
{
	const char *problem = "expected a string";

	if (!take_byte(json, '"'))
		goto fail;

	char *text = json->at, *out = text;
	while (json->at < json->end) {
		unsigned char byte = (unsigned char)*json->at;
		size_t len;

		if (byte == '"') {
			json->at++;
			*out = '\0';
			return text;
		}
		if (byte == '\\') {
			problem = "a string has a malformed escape or half a surrogate pair";
			if ((len = take_escape(json, out)) == 0)
				break;
			problem = "a string holds a NUL";
			if (*out == '\0' && !allow_nul)
				break;
			out += len;
		} else if (byte >= 0x80) {
			problem = "a string is not valid UTF-8";
			len =
			    utf8_sequence((struct span){json->at, (size_t)(json->end - json->at)});
			if (len == 0)
				break;
			while (len-- > 0)
				*out++ = *json->at++;
		} else if (byte >= ' ') {
			*out++ = *json->at++;
		} else {
			problem = "a string holds an unescaped control character";
			break;
		}
	}
fail:
	unexpected(json, problem);
	return NULL;
}

char *
json_read_string(struct json_reader *json)
{
	return take_string(json, false);
}

static struct span
cut_digits(struct span *text)
{
	struct span digits = {text->data, 0};

	while (digits.len < text->len && isdigit((unsigned char)text->data[digits.len]))
		digits.len++;
	span_advance(text, digits.len);
	return digits;
}

static bool
cut_number(struct span *text, struct number *number)
{
	*number = (struct number){.negative = span_skip_prefix(text, "-")};
	number->whole = cut_digits(text);
	if (number->whole.len == 0 || (number->whole.len > 1 && number->whole.data[0] == '0'))
		return false;
	if (span_skip_prefix(text, ".") && (number->fraction = cut_digits(text)).len == 0)
		return false;
	if (span_skip_prefix(text, "e")) {
		const char *start = text->data;

		if (!span_skip_prefix(text, "-"))
			span_skip_prefix(text, "+");
		if (cut_digits(text).len == 0)
			return false;
		number->exponent = (struct span){start, (size_t)(text->data - start)};
	}
	return true;
}

static bool
take_number(struct json_reader *json, struct number *number)
{
	enum json_kind kind = json_peek(json);
	struct span text = {json->at, (size_t)(json->end - json->at)};

	if (kind == JSON_STRING) {
		text = span_of(json_read_string(json));
		if (cut_number(&text, number) && text.len == 0)
			return true;
	} else if (kind == JSON_NUMBER && cut_number(&text, number)) {
		json->at = json->end - text.len;
		return true;
	}
	return unexpected(json, "expected a number");
}

/* Exact, where a double would not be. False if the number has a fraction or is too large. */
static bool
magnitude_of(const struct number *number, uint64_t *magnitude)
{
	size_t count = number->whole.len + number->fraction.len;
	int64_t exponent = 0;

	if (number->exponent.len > 0 &&
	    (!span_to_i64(number->exponent, &exponent) || exponent > INT32_MAX ||
		exponent < INT32_MIN))
		return false;
	int64_t point = (int64_t)number->whole.len + exponent;

	*magnitude = 0;
	for (size_t i = 0; i < count || ((int64_t)i < point && *magnitude != 0); i++) {
		int digit = 0;

		if (i < number->whole.len)
			digit = number->whole.data[i] - '0';
		else if (i < count)
			digit = number->fraction.data[i - number->whole.len] - '0';

		if ((int64_t)i >= point) {
			if (digit != 0)
				return false;
		} else if (__builtin_mul_overflow(*magnitude, 10, magnitude) ||
		    __builtin_add_overflow(*magnitude, digit, magnitude)) {
			return false;
		}
	}
	return true;
}

/* Gives the value in two's complement. */
static bool
take_integer(struct json_reader *json, uint64_t most_below_zero, uint64_t most, uint64_t *value)
{
	struct number number;
	uint64_t magnitude;

	if (!take_number(json, &number))
		return false;
	if (!magnitude_of(&number, &magnitude) ||
	    magnitude > (number.negative ? most_below_zero : most))
		return json_fail(json, "the number is not whole, or is out of range");
	*value = number.negative ? 0 - magnitude : magnitude;
	return true;
}

bool
json_read_int(struct json_reader *json, int64_t min, int64_t max, int64_t *value)
{
	uint64_t bits = 0;

	if (!take_integer(json, (uint64_t)INT64_MAX + 1, INT64_MAX, &bits))
		return false;
	*value = (int64_t)bits;
	return (*value >= min && *value <= max) || json_fail(json, "the number is out of range");
}

bool
json_read_uint(struct json_reader *json, uint64_t max, uint64_t *value)
{
	return take_integer(json, 0, max, value);
}

static bool
enter(struct json_reader *json, char opener, const char *expectation)
{
	if (!take_byte(json, opener))
		return unexpected(json, expectation);
	json->at_first_item = true;
	if (++json->depth <= JSON_MAX_DEPTH)
		return true;
	json->failed = true;
	error_set(json->error, ERROR_RESOURCE_EXHAUSTED,
	    "JSON is nested over the limit of %d levels", JSON_MAX_DEPTH);
	return false;
}

static bool
next_item(struct json_reader *json, char closer)
{
	bool first = json->at_first_item;

	json->at_first_item = false;
	if (take_byte(json, closer)) {
		json->depth--;
		return false;
	}
	if (first || take_byte(json, ','))
		return !json->failed;
	return unexpected(json, "expected a comma or a closing bracket");
}

bool
json_enter_object(struct json_reader *json)
{
	return enter(json, '{', "expected an object");
}

bool
json_enter_array(struct json_reader *json)
{
	return enter(json, '[', "expected an array");
}

static char *
next_key(struct json_reader *json, bool allow_nul)
{
	char *key = next_item(json, '}') ? take_string(json, allow_nul) : NULL;

	if (key == NULL)
		return NULL;
	json->key = key;
	return take_byte(json, ':') || unexpected(json, "expected a colon") ? key : NULL;
}

char *
json_next_member(struct json_reader *json)
{
	return next_key(json, false);
}

bool
json_next_element(struct json_reader *json)
{
	return next_item(json, ']');
}

static bool
skip_scalar(struct json_reader *json, enum json_kind kind)
{
	struct number number;

	if (kind == JSON_STRING)
		return take_string(json, true) != NULL;
	if (kind == JSON_NUMBER)
		return take_number(json, &number);
	return take_word(json, "null") || take_word(json, "true") || take_word(json, "false") ||
	    unexpected(json, "expected a value");
}

/* Keeps its own stack, so that nesting costs none of the thread's. */
bool
json_skip(struct json_reader *json)
{
	bool is_object[JSON_MAX_DEPTH + 1];
	unsigned floor = json->depth;

	do {
		enum json_kind kind = json_peek(json);

		if (kind != JSON_OBJECT && kind != JSON_ARRAY)
			skip_scalar(json, kind);
		else if (kind == JSON_OBJECT ? json_enter_object(json) : json_enter_array(json))
			is_object[json->depth] = kind == JSON_OBJECT;

		while (!json->failed && json->depth > floor &&
		    !(is_object[json->depth] ? next_key(json, true) != NULL
					     : json_next_element(json)))
			continue;
	} while (!json->failed && json->depth > floor);
	return !json->failed;
}
