#include "daemon/flag_files.h"

#include <ctype.h>
#include <err.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/utf8.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static struct arena arena;

void
words_add(struct words *words, const char *word)
{
	if (words->items == NULL)
		words->items = arena_grow_array(&arena, NULL, 0, sizeof word);
	words->items = arena_grow_array(&arena, words->items, words->count + 1, sizeof word);
	words->items[words->count++] = arena_strdup(&arena, word);
	words->items[words->count] = NULL;
}

/* Steps over blanks and a comment. False at the end of the line. */
static bool
find_word(const char **text)
{
	*text += strspn(*text, " \t");
	while (strncmp(*text, "\\\n", 2) == 0)
		*text += 2 + strspn(*text + 2, " \t");
	if (**text == '#')
		*text += strcspn(*text, "\n");
	return **text != '\0' && **text != '\n';
}

/* Adds one word without its quoting, and steps past it. False if a quote is left open. */
static bool
cut_word(const char **text, struct buf *word)
{
	const char *at = *text;
	char quote = 0;

	for (; *at != '\0' && (quote != 0 || strchr(" \t\n", *at) == NULL); at++) {
		if (*at == quote) {
			quote = 0;
		} else if (quote == 0 && (*at == '"' || *at == '\'')) {
			quote = *at;
		} else if (*at == '\\' && quote != '\'' && at[1] != '\0' &&
		    (quote == 0 || strchr("\"\\$`\n", at[1]) != NULL)) {
			if (*++at != '\n')
				buf_add_char(word, *at);
		} else {
			buf_add_char(word, *at);
		}
	}
	*text = at;
	return quote == 0;
}

static int
refuse_open_quote(const char *path, const char *word, struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "'%s' has a quote that is not closed: %.*s",
	    path, (int)strcspn(word, "\n"), word);
}

static int
split(const char *path, const char *text, struct words *words, struct error *error)
{
	for (; *text != '\0'; text += *text == '\n') {
		struct buf word = {0};

		if (!find_word(&text))
			continue;
		const char *start = text;
		bool is_closed = cut_word(&text, &word);
		words_add(words, buf_text(&word));
		buf_free(&word);
		if (!is_closed)
			return refuse_open_quote(path, start, error);
	}
	return 0;
}

/* With Unix line ends, and no byte-order mark. */
static const char *
read_text(const char *path, struct error *error)
{
	struct buf bytes = {.max = FLAG_FILE_BYTES};
	char *text = NULL;

	if (file_read(path, &bytes, error) != 0 && error->errnum != ENOENT) {
		buf_free(&bytes);
		return NULL;
	}
	struct span rest = buf_span(&bytes);
	span_skip_prefix(&rest, UTF8_BYTE_ORDER_MARK);
	if (memchr(rest.data, '\0', rest.len) != NULL) {
		error_set(error, ERROR_INVALID_ARGUMENT, "'%s' is not UTF-8 text", path);
	} else {
		char *next = text = arena_alloc(&arena, rest.len + 1);

		for (size_t i = 0; i < rest.len; i++) {
			if (rest.data[i] != '\r')
				*next++ = rest.data[i];
			else if (i + 1 == rest.len || rest.data[i + 1] != '\n')
				*next++ = '\n';
		}
	}
	buf_free(&bytes);
	return text;
}

int
flag_file_read(const char *path, struct words *words, struct error *error)
{
	const char *text = read_text(path, error);

	return text != NULL ? split(path, text, words, error) : -1;
}

/* As for systemd, the sign may have blanks around it, and the value runs to the end of the line. */
static int
assign(const char *path, const char **text, struct error *error)
{
	const char *line = *text, *start = line;
	struct buf value = {0};
	bool is_closed = true;

	if (strncmp(line, "export", 6) == 0 && isblank((unsigned char)line[6]))
		start += 6 + strspn(line + 6, " \t");
	size_t name_len = strspn(start, NAME_LETTERS);
	*text = start + name_len + strspn(start + name_len, " \t");
	if (name_len == 0 || **text != '=') {
		*text = line + strcspn(line, "\n");
		if (*line != ';')
			warnx("ignoring a line of '%s' that is not NAME=VALUE: %.*s", path,
			    (int)(*text - line), line);
		return 0;
	}
	for (++*text; is_closed && find_word(text);) {
		buf_add(&value, " ", value.len > 0);
		is_closed = cut_word(text, &value);
	}
	setenv(arena_copy(&arena, start, name_len), buf_text(&value), 1);
	buf_free(&value);
	return is_closed ? 0 : refuse_open_quote(path, line, error);
}

int
flag_file_read_defaults(const char *path, struct words *words, struct error *error)
{
	const char *text = read_text(path, error);

	if (text == NULL)
		return -1;
	for (; *text != '\0'; text += *text == '\n') {
		if (find_word(&text) && assign(path, &text, error) != 0)
			return -1;
	}
	int result = split(path, span_of(getenv("ENVD_FLAGS")).data, words, error);
	unsetenv("ENVD_FLAGS");
	return result;
}
