#include "transfer/upload_tar.h"

#include "base/json_writer.h"

int
upload_tar_read(struct upload_tar *tar, const struct http_request *request,
    const struct caller *caller, struct error *error)
{
	const char *format = http_query(request, "format"), *path = http_query(request, "path");
	size_t count;
	const struct http_header *headers = http_headers(request, &count);

	if (format == NULL || format[0] == '\0')
		return 0;
	if (strcmp(format, "tar") != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "unsupported format '%s': use tar, which may be gzipped, or none", format);
	if (span_of(path).len == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "an upload with format=tar needs the directory as path in the query");
	for (size_t i = 0; i < count; i++) {
		struct span name = span_of(headers[i].name), value = span_of(headers[i].value);

		if (span_is(name, "content-type") && span_skip_prefix(&value, "multipart/"))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "with format=tar the body is the archive itself, not multipart");
		if (span_is(name, "x-file-mode") || span_skip_prefix(&name, "x-metadata-"))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "%s does not go with format=tar: the archive has modes and metadata",
			    headers[i].name);
	}
	tar->path = caller_resolve(caller, path, error);
	return tar->path != NULL ? 0 : -1;
}

void
upload_tar_describe(const struct upload_tar *tar, struct transfer_record *record)
{
	record->path = tar->path;
	record->size = tar->totals.bytes;
	record->files = tar->totals.entries;
}

void
upload_tar_reply(const struct upload_tar *tar, struct http_request *request)
{
	const struct unpack_totals *totals = &tar->totals;
	struct buf body = {0};
	struct json_writer json = {.out = &body};

	json_begin_object(&json, NULL);
	json_put_uint(&json, "entries", totals->entries);
	json_put_uint(&json, "bytes", totals->bytes);
	json_put_uint(&json, "skipped", totals->skipped);
	json_end_object(&json);
	http_reply_buf(request, 200, HTTP_JSON, &body);
}
