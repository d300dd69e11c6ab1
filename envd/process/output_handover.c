#include "process/output_handover.h"

#include "base/limits.h"

static Handover__OutputFile *
save_file(const struct output_file *file, struct arena *arena)
{
	if (file == NULL || file->fd < 0)
		return NULL;

	Handover__OutputFile *saved = arena_alloc(arena, sizeof *saved);
	handover__output_file__init(saved);
	saved->fd = file->fd;
	saved->origin = file->origin;
	saved->start = file->start;
	saved->end = file->end;
	return saved;
}

/* What has been read from the pipes and is waiting for room goes after the backlog. */
Handover__Output *
output_handover_save(struct output *output, struct arena *arena)
{
	struct backlog *backlog = &output->backlog;
	size_t kept = backlog->end - backlog->start;
	struct backlog_copy copy =
	    backlog_copy_new(kept + output->out.bytes.len + output->err.bytes.len);
	Handover__Output *saved = arena_alloc(arena, sizeof *saved);

	backlog_copy_range(&copy, backlog, backlog->start, kept);
	backlog_copy_add(&copy, (struct backlog_run){output->out.bytes, false});
	backlog_copy_add(&copy, (struct backlog_run){output->err.bytes, true});

	handover__output__init(saved);
	saved->start = backlog->start;
	saved->sent = output->sent;
	saved->stderr_total = output->stderr_total + output->err.bytes.len;
	saved->is_terminal = output->is_terminal;
	saved->data = (ProtobufCBinaryData){copy.len, (uint8_t *)copy.data};
	saved->stderr_bits.data = copy.stderr_bits;
	if (backlog->stderr_bits != NULL || output->err.bytes.len > 0)
		saved->stderr_bits.len = copy.bits_len;
	saved->file = save_file(output->file, arena);
	backlog_drop_before(backlog, backlog->end);
	return saved;
}

static struct backlog_copy
copy_of(const Handover__Output *saved)
{
	return (struct backlog_copy){(char *)saved->data.data, saved->stderr_bits.data,
	    saved->data.len, saved->stderr_bits.len};
}

void
output_handover_free(Handover__Output *saved)
{
	struct backlog_copy copy = copy_of(saved);

	backlog_copy_free(&copy);
}

static void
fill_backlog(struct backlog *backlog, const Handover__Output *saved, size_t len)
{
	struct backlog_copy copy = copy_of(saved);

	copy.len = len;
	backlog->start = backlog->end = saved->start;
	while (backlog->end < saved->start + len)
		backlog_add(backlog, backlog_copy_at(&copy, backlog->end - saved->start));
}

void
output_handover_take_back(struct output *output, const Handover__Output *saved)
{
	fill_backlog(&output->backlog, saved, output->backlog.end - saved->start);
}

static bool
is_usable(const Handover__OutputFile *file, const struct backlog *backlog)
{
	return file != NULL && file->fd >= 0 && file->origin <= file->start &&
	    file->start <= file->end && file->end <= backlog->end &&
	    file->end - file->start <= PROCESS_OUTPUT_FILE_BYTES &&
	    (file->start - file->origin) % 8 == 0 && (file->end - file->origin) % 8 == 0;
}

void
output_handover_restore(struct output *output, const Handover__Output *saved)
{
	if (saved == NULL || saved->start > INT64_MAX) {
		output_handover_discard(saved);
		return;
	}
	fill_backlog(&output->backlog, saved, saved->data.len);
	output->sent = min_size(saved->sent, output->backlog.end);
	output->stderr_total = saved->stderr_total;

	const Handover__OutputFile *file = saved->file;
	if (is_usable(file, &output->backlog))
		output_adopt_file(output, file->fd, file->origin, file->start, file->end);
	else
		output_handover_discard(saved);
}

void
output_handover_discard(const Handover__Output *saved)
{
	if (saved != NULL && saved->file != NULL)
		worker_close(saved->file->fd);
}
