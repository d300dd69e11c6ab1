#include "transfer/media_type.h"

#define UTF8 "; charset=utf-8"
#define HTML "text/html" UTF8
#define PLAIN "text/plain" UTF8
#define XML "text/xml" UTF8
#define OFFICE "application/vnd.openxmlformats-officedocument."

/* As much as browsers look at. */
#define SNIFFED_BYTES 512

static const struct {
	char extension[8];
	const char *type;
} by_extension[] = {
    {"avif", "image/avif"},
    {"bin", MEDIA_TYPE_BINARY},
    {"bmp", "image/bmp"},
    {"css", "text/css" UTF8},
    {"csv", "text/csv" UTF8},
    {"docx", OFFICE "wordprocessingml.document"},
    {"flac", "audio/flac"},
    {"gif", "image/gif"},
    {"gz", "application/gzip"},
    {"htm", HTML},
    {"html", HTML},
    {"ico", "image/vnd.microsoft.icon"},
    {"jpeg", "image/jpeg"},
    {"jpg", "image/jpeg"},
    {"js", "text/javascript" UTF8},
    {"json", "application/json"},
    {"md", "text/markdown" UTF8},
    {"mjs", "text/javascript" UTF8},
    {"mov", "video/quicktime"},
    {"mp3", "audio/mpeg"},
    {"mp4", "video/mp4"},
    {"ogg", "audio/ogg"},
    {"otf", "font/otf"},
    {"pdf", "application/pdf"},
    {"png", "image/png"},
    {"pptx", OFFICE "presentationml.presentation"},
    {"svg", "image/svg+xml"},
    {"tar", "application/x-tar"},
    {"tgz", "application/gzip"},
    {"tif", "image/tiff"},
    {"tiff", "image/tiff"},
    {"ttf", "font/ttf"},
    {"txt", PLAIN},
    {"wasm", "application/wasm"},
    {"wav", "audio/wav"},
    {"webm", "video/webm"},
    {"webp", "image/webp"},
    {"woff", "font/woff"},
    {"woff2", "font/woff2"},
    {"xlsx", OFFICE "spreadsheetml.sheet"},
    {"xml", XML},
    {"zip", "application/zip"},
};

static const struct {
	uint8_t offset;
	char bytes[9];
	const char *type;
} by_signature[] = {
    {0, "%PDF-", "application/pdf"},
    {0, "\x89PNG\r\n\x1a\n", "image/png"},
    {0, "\xff\xd8\xff", "image/jpeg"},
    {0, "GIF87a", "image/gif"},
    {0, "GIF89a", "image/gif"},
    {8, "WEBPVP8", "image/webp"},
    {8, "WAVEfmt ", "audio/wav"},
    {4, "ftypisom", "video/mp4"},
    {4, "ftypmp4", "video/mp4"},
    {0, "\x1a\x45\xdf\xa3", "video/webm"},
    {0, "\x1f\x8b\x08", "application/gzip"},
    {0, "PK\x03\x04", "application/zip"},
    {0, "\xfe\xff", "text/plain; charset=utf-16be"},
    {0, "\xff\xfe", "text/plain; charset=utf-16le"},
};

static bool
begins_with_html_tag(struct span text)
{
	static const char tags[][14] = {"!doctype html", "html", "head", "body", "title", "script",
	    "style", "iframe", "table", "div", "h1", "p", "a", "b", "br", "font", "!--"};

	if (!span_skip_prefix(&text, "<"))
		return false;
	for (size_t i = 0; i < countof(tags); i++) {
		struct span rest = text;

		if (span_skip_prefix(&rest, tags[i]) &&
		    (span_skip_prefix(&rest, ">") || span_skip_prefix(&rest, " ")))
			return true;
	}
	return false;
}

static bool
is_text(struct span content)
{
	for (size_t i = 0; i < content.len; i++) {
		char c = content.data[i];

		if ((unsigned char)c < ' ' && (c == '\0' || strchr("\t\n\f\r\033", c) == NULL))
			return false;
	}
	return true;
}

static const char *
sniff(struct span content)
{
	content.len = min_size(content.len, SNIFFED_BYTES);
	for (size_t i = 0; i < countof(by_signature); i++) {
		size_t offset = by_signature[i].offset, len = strlen(by_signature[i].bytes);

		if (content.len >= offset + len &&
		    memcmp(content.data + offset, by_signature[i].bytes, len) == 0)
			return by_signature[i].type;
	}

	struct span text = span_trim(content);
	if (begins_with_html_tag(text))
		return HTML;
	if (span_skip_prefix(&text, "<?xml"))
		return XML;
	return is_text(content) ? PLAIN : MEDIA_TYPE_BINARY;
}

const char *
media_type_of(struct span name, struct span content)
{
	const char *dot = memrchr(name.data, '.', name.len);

	if (dot != NULL) {
		span_advance(&name, (size_t)(dot + 1 - name.data));
		for (size_t i = 0; i < countof(by_extension); i++) {
			if (span_is_nocase(name, by_extension[i].extension))
				return by_extension[i].type;
		}
	}
	return sniff(content);
}
