/*
 * envd cp. A file travels as itself, and a directory as a tar. Either is written by the code that
 * the daemon has for it, on whichever side it arrives.
 */
#include <ctype.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/remote_call.h"
#include "filesystem/filesystem.pb-c.h"
#include "fsutil/tar/tar.h"
#include "fsutil/tar/unpack.h"
#include "fsutil/write/file_writer.h"
#include "transfer/download_tar.h"

#define PERMISSION_BITS 0777

struct cp {
	struct remote_call call;
	const char *source;
	struct stat status; /* of the source */
	char *destination;
	bool is_to_stdout;
	struct progress progress;
	uint64_t skipped;
};

/* Whether something in a directory could not be read. */
static bool has_gaps;

static void
report_gap(struct span message)
{
	print_notice("%.*s", SPAN_ARG(message));
	has_gaps = true;
}

static void
report_own_gap(UNUSED struct buf *archive, const char *message)
{
	report_gap(span_of(message));
}

static void
on_signal(int number)
{
	cli_interruption = number;
}

/* Without SA_RESTART, so that a download stops and takes back its unfinished file. */
static void
catch_interruptions(void)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};

	for (size_t i = 0; i < countof(numbers); i++) {
		if (signal(numbers[i], SIG_IGN) != SIG_IGN)
			sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
	}
	signal(SIGXFSZ, SIG_IGN);
}

/* Stdin or stdout, as a path of the client's side. */
static bool
is_standard(const char *path)
{
	return strcmp(path, "-") == 0;
}

static const Filesystem__EntryInfo *
stat_remote(struct cp *cp, const char *path, struct error *error)
{
	Filesystem__StatRequest request = FILESYSTEM__STAT_REQUEST__INIT;

	request.path = (char *)path;
	const Filesystem__StatResponse *reply =
	    remote_call_unary(&cp->call, "/filesystem.Filesystem/Stat", &request.base,
		&filesystem__stat_response__descriptor, error);
	if (reply != NULL && reply->entry == NULL)
		error_set(error, ERROR_UNKNOWN, "the daemon has not described '%s'", path);
	return reply != NULL ? reply->entry : NULL;
}

/* As cp has it: a directory takes the source under its own name, and "." stands for the contents.
 */
static void
choose_destination(struct cp *cp, const char *path, bool is_directory)
{
	struct span name = path_base(cp->source);
	bool has_slash = path[0] != '\0' && path[strlen(path) - 1] == '/';
	bool has_name =
	    name.len > 0 && !span_is(name, ".") && !span_is(name, "..") && !span_is(name, "/");

	cp->destination = (is_directory || has_slash) && has_name
	    ? xasprintf("%s%s%.*s", path, has_slash ? "" : "/", SPAN_ARG(name))
	    : xstrdup(path);
}

static void
add_escaped(struct buf *out, const char *name, const char *value)
{
	buf_add_text(out, name);
	for (const unsigned char *c = (const unsigned char *)value; *c != '\0'; c++)
		buf_printf(out, isalnum(*c) || *c == '/' ? "%c" : "%%%02X", *c);
}

static int
begin_request(
    struct cp *cp, const char *method, const char *path, const char *headers, struct error *error)
{
	struct buf target = {0};

	add_escaped(&target, "/files?path=", path);
	if (cp->call.remote->user != NULL)
		add_escaped(&target, "&username=", cp->call.remote->user);
	if (S_ISDIR(cp->status.st_mode))
		buf_add_text(&target, "&format=tar");
	/* On stdout nobody would read the comments that name what was skipped. */
	if (S_ISDIR(cp->status.st_mode) && strcmp(method, "GET") == 0 && !cp->is_to_stdout)
		buf_add_text(&target, "&unreadable=skip");
	int result = remote_begin(cp->call.remote, &cp->call.exchange, method, buf_text(&target),
	    headers, span_of(""), error);
	buf_free(&target);
	return result;
}

/* The daemon's archives have no entry for the directory itself, which carries its mode and time. */
static void
add_top_entry(const struct cp *cp, struct buf *out)
{
	const struct metadata none = {0};

	tar_add_header(
	    out, &(struct tar_entry){.name = ".", .status = &cp->status, .metadata = &none});
}

/* Going in. */

struct file_source {
	struct body_source source;
	const char *path;
	int fd;
};

static int
fill_from_file(struct body_source *source, struct buf *block, struct error *error)
{
	struct file_source *file = container_of(source, struct file_source, source);
	ssize_t got = read(file->fd, buf_reserve(block, BODY_BLOCK_BYTES), BODY_BLOCK_BYTES);

	if (got < 0)
		return error_sys(error, errno, "cannot read '%s'", file->path);
	block->len += (size_t)got;
	return got > 0;
}

static int
send_body(struct cp *cp, struct body_source *source, struct error *error)
{
	struct exchange *exchange = &cp->call.exchange;
	struct buf block = {0};
	int more = 1, sent = 0;

	if (S_ISDIR(cp->status.st_mode))
		add_top_entry(cp, &block);
	/* An answer that comes before the end is a refusal, which also explains a failure to send.
	 */
	while (more > 0 && sent == 0 && !exchange_is_readable(exchange, 0)) {
		if ((more = source->fill(source, &block, error)) >= 0 && block.len > 0)
			sent = exchange_send_chunk(exchange, buf_span(&block), error);
		print_progress(&cp->progress, block.len, false);
		block.len = 0;
	}
	buf_free(&block);
	if (more == 0 && sent == 0)
		exchange_send_chunk(exchange, span_of(""), error);
	return more < 0 ? -1 : remote_call_await(&cp->call, error);
}

static int
upload(struct cp *cp, struct body_source *source, struct error *error)
{
	struct buf headers = {0};

	buf_add_text(
	    &headers, "Content-Type: application/octet-stream\r\nTransfer-Encoding: chunked\r\n");
	if (S_ISREG(cp->status.st_mode))
		buf_printf(&headers, "X-File-Mode: %04o\r\n", cp->status.st_mode & PERMISSION_BITS);
	int result = begin_request(cp, "POST", cp->destination, buf_text(&headers), error);
	buf_free(&headers);
	return result != 0 ? -1 : send_body(cp, source, error);
}

static int
upload_file(struct cp *cp, struct error *error)
{
	struct file_source file = {{.fill = fill_from_file}, cp->source,
	    is_standard(cp->source) ? STDIN_FILENO : open(cp->source, O_RDONLY | O_NOCTTY)};

	if (file.fd < 0)
		return error_sys(error, errno, "cannot read '%s'", cp->source);
	cp->progress.total = (uint64_t)cp->status.st_size;
	int result = upload(cp, &file.source, error);
	close(file.fd);
	return result;
}

static int
upload_directory(struct cp *cp, struct error *error)
{
	/* The daemon takes no owners from an archive, so their names are not looked up. */
	struct accounts *nobody = accounts_parse(span_of(""), span_of(""));
	struct body_source *archive = download_tar_open(cp->source, nobody, report_own_gap, error);
	struct buf *reply = &cp->call.exchange.response.body;
	struct json_reader json;

	accounts_release(nobody);
	if (archive == NULL)
		return -1;
	int result = upload(cp, archive, error);
	archive->close(archive);
	if (result != 0)
		return -1;
	json_reader_init(&json, (char *)buf_text(reply), reply->len, error);
	/* A daemon that does not know format=tar has stored the archive as a file. */
	if (!json_enter_object(&json))
		return error_set(error, ERROR_UNIMPLEMENTED,
		    "the daemon is too old to unpack a directory, and has left a tar at '%s'",
		    cp->destination);
	for (const char *key; (key = json_next_member(&json)) != NULL;) {
		if (strcmp(key, "skipped") == 0)
			json_read_uint(&json, UINT64_MAX, &cp->skipped);
		else
			json_skip(&json);
	}
	return 0;
}

static int
copy_in(struct cp *cp, const char *path, struct error *error)
{
	if (is_standard(cp->source)) {
		cp->destination = xstrdup(path);
		return upload_file(cp, error);
	}
	if (stat(cp->source, &cp->status) != 0)
		return error_sys(error, errno, "cannot read '%s'", cp->source);
	const Filesystem__EntryInfo *entry = stat_remote(cp, path, error);
	if (entry == NULL && error->code != ERROR_NOT_FOUND)
		return -1;
	choose_destination(cp, entry != NULL ? entry->path : path,
	    entry != NULL && entry->type == FILESYSTEM__FILE_TYPE__FILE_TYPE_DIRECTORY);
	return S_ISDIR(cp->status.st_mode) ? upload_directory(cp, error) : upload_file(cp, error);
}

/* Coming out. */

/* Gives the body, piece by piece, to one of the two, or else to stdout. */
static int
receive_body(struct cp *cp, struct file_writer *file, struct unpack *archive, struct error *error)
{
	struct exchange *exchange = &cp->call.exchange;

	for (;;) {
		struct span piece = buf_span(&exchange->response.body);

		if (file == NULL && archive == NULL) {
			if (fd_write_all(STDOUT_FILENO, piece.data, piece.len) != 0)
				return error_sys(error, errno, "cannot write the output");
		} else {
			if ((file != NULL ? file_writer_add(file, piece, -1, error)
					  : unpack_add(archive, piece, error)) != 0)
				return -1;
			print_progress(&cp->progress, piece.len, false);
		}
		if (exchange->is_whole)
			return archive != NULL ? unpack_finish(archive, error) : 0;
		exchange_drop_body(exchange);
		if (cli_interruption != 0 || exchange_receive(exchange, error) != 0)
			return error_set(error, ERROR_UNAVAILABLE,
			    "the download of '%s' broke off; if the daemon could not read all of "
			    "it, its log says why",
			    cp->source);
	}
}

static int
download_to_file(struct cp *cp, struct error *error)
{
	const struct metadata none = {0};
	const struct file_writer_options options = {.uid = geteuid(),
	    .gid = getegid(),
	    .metadata = &none,
	    .has_mode = true,
	    .mode = cp->status.st_mode & PERMISSION_BITS};
	struct file_writer *file = file_writer_begin(cp->destination, &options, error);
	bool has_metadata;

	if (file == NULL)
		return -1;
	cp->progress.total = cp->call.exchange.response.length;
	if (receive_body(cp, file, NULL, error) == 0)
		return file_writer_commit(file, &has_metadata, error);
	file_writer_abandon(file);
	return -1;
}

static int
download_to_directory(struct cp *cp, struct error *error)
{
	struct unpack_totals totals = {.on_comment = report_gap};
	struct unpack *archive = unpack_new(cp->destination, geteuid(), getegid(), &totals);
	struct buf top = {0};

	add_top_entry(cp, &top);
	int result = unpack_add(archive, buf_span(&top), error) != 0
	    ? -1
	    : receive_body(cp, NULL, archive, error);
	buf_free(&top);
	unpack_free(archive);
	cp->skipped = totals.skipped;
	return result;
}

static int
copy_out(struct cp *cp, const char *path, struct error *error)
{
	const Filesystem__EntryInfo *entry = stat_remote(cp, cp->source, error);
	struct stat existing;

	if (entry == NULL)
		return -1;
	if (strcmp(cp->source, "~") == 0)
		cp->source = entry->path;
	cp->status.st_mode = (entry->mode & PERMISSION_BITS) |
	    (entry->type == FILESYSTEM__FILE_TYPE__FILE_TYPE_DIRECTORY ? S_IFDIR : S_IFREG);
	cp->status.st_mtime = entry->modified_time != NULL ? entry->modified_time->seconds : 0;

	char *here = path[0] == '/' ? xstrdup("") : getcwd(NULL, 0);
	if (here == NULL)
		return error_sys(error, errno, "cannot find the current directory");
	char *absolute = xasprintf("%s%s%s", here, strlen(here) > 1 ? "/" : "", path);
	choose_destination(
	    cp, absolute, stat(absolute, &existing) == 0 && S_ISDIR(existing.st_mode));
	free(absolute);
	free(here);

	if (begin_request(cp, "GET", cp->source, "", error) != 0 ||
	    remote_receive_head(&cp->call.exchange, error) != 0)
		return -1;
	if (cp->is_to_stdout)
		return receive_body(cp, NULL, NULL, error);
	catch_interruptions();
	return S_ISDIR(cp->status.st_mode) ? download_to_directory(cp, error)
					   : download_to_file(cp, error);
}

int
cp_run(const struct invocation *invocation, struct error *error)
{
	const char *from = invocation->operands[0], *to = invocation->operands[1];
	bool is_inward = to[0] == ':';
	struct cp cp = {.call.remote = &invocation->remote,
	    .source = from + !is_inward,
	    .is_to_stdout = is_standard(to)};

	if (is_inward == (from[0] == ':'))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "one of the two paths must begin with ':', to mark it as the sandbox's");
	int result = is_inward ? copy_in(&cp, to + 1, error) : copy_out(&cp, to, error);
	print_progress(&cp.progress, 0, true);
	if (cp.skipped > 0)
		print_notice("devices are not copied: %" PRIu64 " left out", cp.skipped);
	remote_call_close(&cp.call);
	free(cp.destination);
	return result != 0 ? -1 : has_gaps;
}
