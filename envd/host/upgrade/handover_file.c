#include "host/upgrade/handover_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fatal.h"
#include "base/file.h"
#include "rpc/wire.h"
#include "sandbox/run_directory.h"

#define PROCESSES_FIELD 3
#define EXITS_FIELD 4
#define WATCHERS_FIELD 5

static void
append_bytes(ProtobufCBuffer *out, size_t len, const uint8_t *data)
{
	if (len > 0)
		fwrite(data, 1, len, container_of(out, struct handover_file, out)->stream);
}

int
handover_file_open(struct handover_file *file, int flags, struct error *error)
{
	struct stat status;

	*file = (struct handover_file){.out = {append_bytes}};
	file->fd = open(RUN_HANDOVER_PATH, O_RDWR | O_CLOEXEC | O_NOCTTY | flags, 0600);
	if (file->fd < 0 || fstat(file->fd, &status) != 0)
		return error_sys(error, errno, "cannot open '%s'", RUN_HANDOVER_PATH);
	if ((file->stream = fdopen(file->fd, "w")) == NULL)
		fatal("out of memory");
	file->len = (size_t)status.st_size;
	return 0;
}

void
handover_file_remove(struct handover_file *file)
{
	if (file->stream != NULL)
		fclose(file->stream);
	else
		fd_close(&file->fd);
	unlink(RUN_HANDOVER_PATH);
}

int
handover_file_end_part(struct handover_file *file, struct error *error)
{
	if (fflush(file->stream) != 0 || ferror(file->stream))
		return error_sys(error, errno, "cannot write '%s'", RUN_HANDOVER_PATH);
	file->len = (size_t)ftell(file->stream);
	return 0;
}

/* The mapping is the file's own memory, and so takes no more. */
static struct span
map(const struct handover_file *file)
{
	if (file->len == 0)
		return span_of("");
	const char *data = mmap(NULL, file->len, PROT_READ, MAP_SHARED, file->fd, 0);
	if (data == MAP_FAILED)
		fatal("cannot map '%s': %s", RUN_HANDOVER_PATH, strerror(errno));
	return (struct span){data, file->len};
}

static void
unmap(struct span contents)
{
	if (contents.len > 0)
		munmap((void *)contents.data, contents.len);
}

static bool
is_process_or_exit(const struct wire_field *field)
{
	return field->number == PROCESSES_FIELD || field->number == EXITS_FIELD;
}

static Handover__State *
unpack(struct span bytes)
{
	return handover__state__unpack(NULL, bytes.len, (const uint8_t *)bytes.data);
}

Handover__State *
handover_file_read_rest(const struct handover_file *file, struct error *error)
{
	struct span contents = map(file), rest = contents;
	struct buf others = {0};
	struct wire_field field;
	bool is_whole = true;

	for (struct span part = rest; is_whole && rest.len > 0; part = rest) {
		if (!(is_whole = wire_cut_field(&rest, &field)))
			break;
		part.len -= rest.len;
		if (is_process_or_exit(&field)) {
			Handover__State *trial = unpack(part);

			is_whole = trial != NULL;
			handover__state__free_unpacked(trial, NULL);
		} else if (field.number != WATCHERS_FIELD) {
			buf_add(&others, part.data, part.len);
		}
	}
	Handover__State *state = is_whole ? unpack(buf_span(&others)) : NULL;
	if (state == NULL)
		error_set(error, ERROR_DATA_LOSS, "'%s' is damaged", RUN_HANDOVER_PATH);
	buf_free(&others);
	unmap(contents);
	return state;
}

static void
free_up_to(const struct handover_file *file, size_t end)
{
	fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)end);
}

void
handover_file_take_parts(const struct handover_file *file,
    void (*take_process_or_exit)(Handover__State *), void (*take_watcher)(struct span))
{
	struct span contents = map(file), rest = contents;
	struct wire_field field;

	for (struct span bytes = rest; wire_cut_field(&rest, &field); bytes = rest) {
		bytes.len -= rest.len;
		if (field.number == WATCHERS_FIELD && take_watcher != NULL) {
			take_watcher(field.bytes);
			free_up_to(file, contents.len - rest.len);
		} else if (is_process_or_exit(&field)) {
			Handover__State *part = unpack(bytes);

			if (part == NULL)
				fatal("out of memory");
			free_up_to(file, contents.len - rest.len);
			take_process_or_exit(part);
			handover__state__free_unpacked(part, NULL);
		}
	}
	unmap(contents);
}
