#include "host/upgrade/new_binary.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/worker.h"
#include "spawn/command.h"

#define OWN_EXECUTABLE "/proc/self/exe"

static struct preparation {
	struct http_request *http;
	const char **trial_argv;
	void (*done)(const struct new_binary *, const struct error *);

	struct work work;
	struct span piece;
	bool is_last, is_stored;
	int fd;
	struct new_binary result;
	struct error error;
} binary;

static void
run_discard(UNUSED struct work *work)
{
	fd_close(&binary.fd);
	if (binary.is_stored)
		unlink(NEW_BINARY_PATH);
}

static void
on_discarded(UNUSED struct work *work)
{
	binary.http = NULL;
	binary.done(NULL, &binary.error);
}

/* What is of no use should not go on filling the disk. */
static void
give_up(void)
{
	work_submit_host(&binary.work, run_discard, on_discarded);
}

static bool
is_version(struct span text)
{
	span_skip_prefix(&text, "v");
	return text.len > 0 && isdigit((unsigned char)text.data[0]);
}

/* The first release that is known to read each schema. Any that has /upgrade reads schema 1. */
static const char *const first_readers[] = {[2] = "0.6.13", [3] = "0.10.2", [4] = "0.12.0"};

static bool
is_at_least(const char *version, const char *release)
{
	size_t len = strlen(release);

	version += strcspn(version, "0123456789");
	/* A pre-release comes before its release. */
	return strverscmp(version, release) >= 0 &&
	    (strncmp(version, release, len) != 0 || version[len] != '-');
}

static void
judge_version(struct new_binary *result, struct span version)
{
	snprintf(result->version, sizeof result->version, "%.*s", SPAN_ARG(version));
	result->schema_max = 1;
	while (result->schema_max + 1 < countof(first_readers) &&
	    is_at_least(result->version, first_readers[result->schema_max + 1]))
		result->schema_max++;
	/* The suffix marks this daemon's releases. */
	result->takes_output_files =
	    result->schema_max >= 4 && strstr(result->version, "+c.") != NULL;
}

static void
on_tried(UNUSED void *context, const struct command_result *result)
{
	struct span version = span_trim(result->output);

	if (result->failure != NULL) {
		error_set(&binary.error, ERROR_INTERNAL, "the new binary does not run: %s",
		    result->failure->message);
		give_up();
	} else if (!is_version(version)) {
		error_set(&binary.error, ERROR_INTERNAL, "the new binary prints no version");
		give_up();
	} else {
		log_message(LOG_LEVEL_INFO, "envd", "upgrading to %.*s", SPAN_ARG(version));
		judge_version(&binary.result, version);
		binary.http = NULL;
		binary.done(&binary.result, NULL);
	}
}

/* Its name, unless that has since been given to another file. */
static char *
find_own_executable(void)
{
	char *name = link_read_path(OWN_EXECUTABLE);
	struct stat running, named;

	if (name != NULL && stat(name, &named) == 0 && stat(OWN_EXECUTABLE, &running) == 0 &&
	    file_is_same(&named, &running))
		return name;
	free(name);
	return xstrdup(OWN_EXECUTABLE);
}

/* Returns -1 with errno. */
static int
store_piece(void)
{
	if (!binary.is_stored) {
		/* The old file may be the one that is running, which cannot be written. */
		if (unlink(NEW_BINARY_PATH) != 0 && errno != ENOENT)
			return -1;
		binary.fd = open(NEW_BINARY_PATH, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
		if (binary.fd < 0)
			return -1;
		binary.is_stored = true;
	}
	if (fd_write_all(binary.fd, binary.piece.data, binary.piece.len) != 0)
		return -1;
	if (!binary.is_last)
		return 0;
	return fchmod(binary.fd, 0755) != 0 ? -1 : fd_close(&binary.fd);
}

static void
run_piece(UNUSED struct work *work)
{
	if (!binary.is_stored && binary.piece.len == 0)
		binary.result.path = find_own_executable();
	else if (store_piece() != 0)
		error_sys(&binary.error, errno, "cannot write '%s'", NEW_BINARY_PATH);
	else if (binary.is_last)
		binary.result.path = xstrdup(NEW_BINARY_PATH);
	binary.trial_argv[0] = binary.result.path;
}

static void
on_piece_done(UNUSED struct work *work)
{
	if (binary.error.code != ERROR_NONE)
		give_up();
	else if (!binary.is_last)
		http_read(binary.http);
	else
		command_run(binary.trial_argv, UPGRADE_TRIAL_MS, on_tried, NULL);
}

static void
on_body(UNUSED void *context, struct span piece, bool last)
{
	binary.piece = piece;
	binary.is_last = last;
	work_submit_host(&binary.work, run_piece, on_piece_done);
}

static void
on_body_error(UNUSED void *context, const struct error *error)
{
	binary.error = *error;
	give_up();
}

void
new_binary_prepare(struct http_request *http, const char **trial_argv,
    void (*done)(const struct new_binary *, const struct error *))
{
	static const struct http_events events = {
	    .on_body = on_body, .on_body_error = on_body_error};

	require(binary.http == NULL);
	free(binary.result.path);
	binary =
	    (struct preparation){.http = http, .trial_argv = trial_argv, .done = done, .fd = -1};
	http_watch(http, &events, NULL);
	http_read(http);
}
