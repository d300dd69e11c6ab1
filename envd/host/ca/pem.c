#include "host/ca/pem.h"

#include "base/base64.h"
#include "base/utf8.h"

#define DASHES "-----"
#define BYTES_PER_LINE 48
#define DER_MAX_DEPTH 16

enum der_tag {
	DER_INTEGER = 0x02,
	DER_BIT_STRING = 0x03,
	DER_CONSTRUCTED = 0x20,
	DER_SEQUENCE = 0x30,
	DER_ISSUER_ID = 0x81,
	DER_SUBJECT_ID = 0x82,
	DER_VERSION = 0xa0,
	DER_EXTENSIONS = 0xa3,
};

static bool
is_boundary(struct span line, const char *opening, struct span *label)
{
	if (!span_skip_prefix(&line, opening) || line.len < strlen(DASHES))
		return false;
	*label = (struct span){line.data, line.len - strlen(DASHES)};
	span_advance(&line, label->len);
	return span_is(line, DASHES);
}

static struct span
between(const char *start, const char *end)
{
	return (struct span){start, (size_t)(end - start)};
}

bool
pem_next(struct span *rest, struct pem_block *block)
{
	const char *start = NULL, *body = NULL;
	struct span opened = {0}, label;

	for (struct span lines = *rest; lines.len > 0;) {
		struct span line = span_cut(&lines, '\n');

		/* On any line, since bundles are made by joining files. */
		span_skip_prefix(&line, UTF8_BYTE_ORDER_MARK);
		line = span_trim(line);
		if (is_boundary(line, DASHES "BEGIN ", &label)) {
			start = line.data;
			body = lines.data;
			opened = label;
		} else if (start != NULL && is_boundary(line, DASHES "END ", &label) &&
		    label.len == opened.len && memcmp(label.data, opened.data, label.len) == 0) {
			*block = (struct pem_block){
			    .before = between(rest->data, start),
			    .text = between(start, line.data + line.len),
			    .label = label,
			    .body = between(body, line.data),
			};
			*rest = lines;
			return true;
		}
	}
	return false;
}

bool
pem_has_fragment(struct span text)
{
	return memmem(text.data, text.len, DASHES "BEGIN ", strlen(DASHES "BEGIN ")) != NULL ||
	    memmem(text.data, text.len, DASHES "END ", strlen(DASHES "END ")) != NULL;
}

bool
pem_decode_certificate(const struct pem_block *block, struct buf *der)
{
	der->len = 0;
	if (!span_is(block->label, "CERTIFICATE"))
		return false;
	for (struct span lines = block->body; lines.len > 0;) {
		struct span line = span_trim(span_cut(&lines, '\n'));
		bool is_header = der->len == 0 && memchr(line.data, ':', line.len) != NULL;

		if (!is_header)
			buf_add(der, line.data, line.len);
	}
	ssize_t len = der->len > 0 ? base64_decode(der->data, buf_span(der)) : -1;
	der->len = len > 0 ? (size_t)len : 0;
	return len > 0;
}

void
pem_add_certificate(struct buf *out, struct span der)
{
	buf_add_text(out, DASHES "BEGIN CERTIFICATE" DASHES "\n");
	while (der.len > 0) {
		size_t len = min_size(der.len, BYTES_PER_LINE);

		base64_add(out, der.data, len);
		buf_add_char(out, '\n');
		span_advance(&der, len);
	}
	buf_add_text(out, DASHES "END CERTIFICATE" DASHES "\n");
}

/* Steps past one element. Its length must be in the shortest form, and within the input. */
static bool
cut_element(struct span *rest, int *tag, struct span *contents)
{
	const unsigned char *bytes = (const unsigned char *)rest->data;

	if (rest->len < 2 || (bytes[0] & 0x1f) == 0x1f)
		return false;
	size_t header = 2, len = bytes[1];
	if (len >= 0x80) {
		header += len - 0x80;
		if (header == 2 || header > 6 || header > rest->len || bytes[2] == 0)
			return false;
		len = 0;
		for (size_t i = 2; i < header; i++)
			len = len << 8 | bytes[i];
		if (len < 0x80)
			return false;
	}
	if (len > rest->len - header)
		return false;
	*tag = bytes[0];
	*contents = (struct span){rest->data + header, len};
	span_advance(rest, header + len);
	return true;
}

static bool
is_well_formed(struct span elements, unsigned depth)
{
	struct span contents;
	int tag;

	while (elements.len > 0) {
		if (depth > DER_MAX_DEPTH || !cut_element(&elements, &tag, &contents))
			return false;
		if ((tag & DER_CONSTRUCTED) != 0 && !is_well_formed(contents, depth + 1))
			return false;
	}
	return true;
}

/* Steps past the next element only if it has this tag. */
static bool
take(struct span *rest, enum der_tag wanted, struct span *contents)
{
	int tag;

	return rest->len > 0 && (unsigned char)rest->data[0] == wanted &&
	    cut_element(rest, &tag, contents);
}

static bool
is_signed_part(struct span fields)
{
	/* The signature algorithm, issuer, validity, subject and public key. */
	const int sequences = 5;
	struct span field;

	take(&fields, DER_VERSION, &field);
	if (!take(&fields, DER_INTEGER, &field))
		return false;
	for (int i = 0; i < sequences; i++) {
		if (!take(&fields, DER_SEQUENCE, &field))
			return false;
	}
	take(&fields, DER_ISSUER_ID, &field);
	take(&fields, DER_SUBJECT_ID, &field);
	take(&fields, DER_EXTENSIONS, &field);
	return fields.len == 0;
}

bool
der_is_certificate(struct span der)
{
	struct span parts, signed_part, algorithm, signature;

	return is_well_formed(der, 0) && take(&der, DER_SEQUENCE, &parts) && der.len == 0 &&
	    take(&parts, DER_SEQUENCE, &signed_part) && is_signed_part(signed_part) &&
	    take(&parts, DER_SEQUENCE, &algorithm) && take(&parts, DER_BIT_STRING, &signature) &&
	    parts.len == 0;
}
