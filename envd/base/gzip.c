#include "base/gzip.h"

#include <isa-l/igzip_lib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/worker.h"

#define STEP_BYTES (32 * KIB)

struct gzip_writer {
	struct isal_zstream stream;
	uint8_t workspace[ISAL_DEF_LVL1_DEFAULT];
};

struct gzip_reader {
	struct inflate_state state;
	struct isal_gzip_header header;
	enum {
		BEFORE_MEMBER,
		IN_HEADER,
		IN_BODY
	} place;
	bool has_member;
};

struct gzip_writer *
gzip_writer_new(void)
{
	struct gzip_writer *writer = xmalloc(sizeof *writer);

	isal_deflate_init(&writer->stream);
	writer->stream.gzip_flag = IGZIP_GZIP;
	writer->stream.level = 1;
	writer->stream.level_buf = writer->workspace;
	writer->stream.level_buf_size = sizeof writer->workspace;
	return writer;
}

void
gzip_write(struct gzip_writer *writer, struct span input, bool last, struct buf *out)
{
	struct isal_zstream *stream = &writer->stream;

	require(input.len <= UINT32_MAX);
	stream->next_in = (uint8_t *)input.data;
	stream->avail_in = (uint32_t)input.len;
	stream->end_of_stream = last;
	do {
		if ((stream->next_out = (uint8_t *)buf_reserve(out, STEP_BYTES)) == NULL)
			return;
		stream->avail_out = STEP_BYTES;
		if (isal_deflate(stream) != COMP_OK)
			fatal("the gzip compressor refused its settings");
		out->len += STEP_BYTES - stream->avail_out;
	} while (stream->avail_in > 0 || (last && stream->internal_state.state != ZSTATE_END));
}

struct gzip_reader *
gzip_reader_new(void)
{
	struct gzip_reader *reader = xmalloc(sizeof *reader);

	reader->place = BEFORE_MEMBER;
	reader->has_member = false;
	return reader;
}

/*
 * Returns ISA-L's status. The header is read apart from the body because isal_inflate forgets the
 * flags of a header that arrives in pieces.
 */
static int
inflate_step(struct gzip_reader *reader)
{
	struct inflate_state *state = &reader->state;
	int status;

	if (reader->place == IN_HEADER) {
		if ((status = isal_read_gzip_header(state, &reader->header)) != ISAL_DECOMP_OK)
			return status == ISAL_END_INPUT ? ISAL_DECOMP_OK : status;
		state->crc_flag = ISAL_GZIP_NO_HDR_VER;
		reader->place = IN_BODY;
	}
	status = isal_inflate(state);
	if (state->block_state == ISAL_BLOCK_FINISH) {
		reader->place = BEFORE_MEMBER;
		reader->has_member = true;
	}
	return status;
}

ssize_t
gzip_read(
    struct gzip_reader *reader, struct span *input, char *out, size_t size, struct error *error)
{
	struct inflate_state *state = &reader->state;
	size_t produced;

	/* A few kilobytes can hold hours of output. */
	if (work_is_unwanted())
		return error_set(error, ERROR_CANCELED, "the client has left");
	require(input->len <= UINT32_MAX && size <= UINT32_MAX);
	do {
		/* bsdtar fills its last block with zeros, and gzip itself ignores them. */
		while (reader->place == BEFORE_MEMBER && reader->has_member && input->len > 0 &&
		    input->data[0] == '\0')
			span_advance(input, 1);
		if (reader->place == BEFORE_MEMBER) {
			if (input->len == 0)
				return 0;
			isal_inflate_init(state);
			reader->header = (struct isal_gzip_header){0};
			reader->place = IN_HEADER;
		}
		state->next_in = (uint8_t *)(input->len > 0 ? input->data : "");
		state->avail_in = (uint32_t)input->len;
		state->next_out = (uint8_t *)out;
		state->avail_out = (uint32_t)size;

		int status = inflate_step(reader);
		if (status != ISAL_DECOMP_OK)
			return error_set(error, ERROR_INVALID_ARGUMENT, "invalid gzip data: %s",
			    status == ISAL_INCORRECT_CHECKSUM ? "the checksum is wrong"
				: reader->place == IN_HEADER  ? "there is no gzip header"
							      : "the stream is damaged");
		if (input->len > 0)
			span_advance(input, input->len - state->avail_in);
		produced = size - state->avail_out;
	} while (produced == 0 && input->len > 0);
	return (ssize_t)produced;
}

int
gzip_reader_finish(const struct gzip_reader *reader, struct error *error)
{
	if (reader->place != BEFORE_MEMBER || !reader->has_member)
		return error_set(
		    error, ERROR_INVALID_ARGUMENT, "invalid gzip data: it ends too soon");
	return 0;
}

void
gzip_compress(struct span input, struct buf *out)
{
	struct gzip_writer *writer = gzip_writer_new();

	gzip_write(writer, input, true, out);
	free(writer);
}

int
gzip_decompress(struct span input, struct buf *out, struct error *error)
{
	struct gzip_reader *reader = gzip_reader_new();
	char block[STEP_BYTES];
	ssize_t got = 0;

	while (!out->failed && (got = gzip_read(reader, &input, block, sizeof block, error)) > 0)
		buf_add(out, block, (size_t)got);
	if (got == 0 && !out->failed)
		got = gzip_reader_finish(reader, error);
	free(reader);
	return got < 0 ? -1 : 0;
}
