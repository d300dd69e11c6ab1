#include "transfer/transfer_log.h"

#include "base/limits.h"
#include "base/log.h"

/* What a client sent can be too long for a record, which would then be dropped. */
static void
put_text(struct json_writer *json, const char *key, const char *text)
{
	if (text != NULL)
		json_put_span(json, key, (struct span){text, strnlen(text, LOG_COMMAND_BYTES / 2)});
}

void
transfer_log(const struct http_request *request, const struct transfer_record *transfer,
    const struct error *error)
{
	bool has_failed = error->code != ERROR_NONE;
	struct log_record record;

	if (!log_begin(&record, has_failed ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "envd"))
		return;
	buf_printf(json_put_raw(&record.json, "method"), "\"%s %s\"", http_method(request),
	    http_path(request));
	put_text(&record.json, "path",
	    transfer->path != NULL ? transfer->path : http_query(request, "path"));
	put_text(&record.json, "username",
	    transfer->caller != NULL ? transfer->caller->user.name
				     : http_query(request, "username"));
	if (transfer->size != UINT64_MAX)
		json_put_uint(&record.json, "size", transfer->size);
	if (transfer->files > 1)
		json_put_uint(&record.json, "files", transfer->files);
	if (has_failed) {
		json_put_uint(&record.json, "error_code", error->code);
		json_put_string(&record.json, "error", error->message);
	}
	log_end(&record, has_failed ? "transfer failed" : "transfer");
}
