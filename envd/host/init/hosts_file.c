#include "host/init/hosts_file.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/worker.h"
#include "sandbox/defaults.h"
#include "sandbox/restart_state.h"

#define HOSTS_PATH "/etc/hosts"
#define EVENTS_NAME "events.e2b.local"

struct ip_address {
	int family; /* AF_UNSPEC if the text was no address */
	unsigned char bytes[sizeof(struct in6_addr)];
};

static struct ip_address
parse_address(struct span word)
{
	struct ip_address address = {.family = AF_UNSPEC};
	char *text = xstrndup(word.data, word.len);

	if (inet_pton(AF_INET, text, address.bytes) == 1)
		address.family = AF_INET;
	else if (inet_pton(AF_INET6, text, address.bytes) == 1)
		address.family = AF_INET6;
	free(text);
	return address;
}

/* The next word, with the white space before it. At a comment or the line's end it is empty. */
static struct span
cut_word(struct span *line)
{
	size_t start = 0, end;

	while (start < line->len && isspace((unsigned char)line->data[start]))
		start++;
	for (end = start; end < line->len; end++) {
		if (isspace((unsigned char)line->data[end]) || line->data[end] == '#')
			break;
	}
	struct span word = {line->data, end > start ? end : 0};
	span_advance(line, word.len);
	return word;
}

/* The address that a line gives the name, and how many other names share the line. */
static struct ip_address
look_up(struct span line, const char *name, size_t *others)
{
	struct span address = span_trim(cut_word(&line));
	bool is_listed = false;

	*others = 0;
	for (struct span word; (word = cut_word(&line)).len > 0;) {
		if (span_is_nocase(span_trim(word), name))
			is_listed = true;
		else
			++*others;
	}
	return is_listed ? parse_address(address) : (struct ip_address){.family = AF_UNSPEC};
}

static bool
resolves_to(struct span text, const char *name, const struct ip_address *wanted)
{
	while (text.len > 0) {
		size_t others;
		struct ip_address given = look_up(span_cut(&text, '\n'), name, &others);

		if (given.family == wanted->family)
			return memcmp(given.bytes, wanted->bytes, sizeof given.bytes) == 0;
	}
	return false;
}

static void
add_line(struct buf *out, struct span line)
{
	buf_add(out, line.data, line.len);
	buf_add_char(out, '\n');
}

/* A line that is left with no name keeps only its comment. */
static void
add_line_without(struct buf *out, struct span line, const char *name, size_t others)
{
	for (struct span word; (word = cut_word(&line)).len > 0;) {
		if (others > 0 && !span_is_nocase(span_trim(word), name))
			buf_add(out, word.data, word.len);
	}
	if (others == 0)
		line = span_trim(line);
	if (others > 0 || line.len > 0)
		add_line(out, line);
}

bool
hosts_file_edit(struct span text, const char *name, const char *address, struct buf *out)
{
	struct ip_address wanted = parse_address(span_of(address));

	if (resolves_to(text, name, &wanted))
		return false;
	while (text.len > 0) {
		struct span line = span_cut(&text, '\n');
		size_t others;

		if (look_up(line, name, &others).family == wanted.family)
			add_line_without(out, line, name, others);
		else
			add_line(out, line);
	}
	buf_printf(out, "%s\t%s\n", address, name);
	return true;
}

/*
 * In place, since the file may be a mount point. It first grows by blank lines, so that a full
 * disk is met before any entry is touched.
 */
static int
overwrite(int fd, size_t old_len, struct span text)
{
	if (lseek(fd, 0, SEEK_END) < 0)
		return -1;
	for (size_t len = old_len; len < text.len; len++) {
		if (fd_write_all(fd, "\n", 1) != 0)
			return -1;
	}
	if (lseek(fd, 0, SEEK_SET) < 0 || fd_write_all(fd, text.data, text.len) != 0)
		return -1;
	return ftruncate(fd, (off_t)text.len);
}

static int
rewrite(struct span address, struct error *error)
{
	struct buf old = {.max = INIT_FILE_BYTES}, edited = {0};
	int result = file_read(HOSTS_PATH, &old, error);

	if (result == 0 && hosts_file_edit(buf_span(&old), EVENTS_NAME, address.data, &edited)) {
		int fd = open(HOSTS_PATH, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

		if (fd < 0 || overwrite(fd, old.len, buf_span(&edited)) != 0)
			result = error_sys(error, errno, "cannot write '%s'", HOSTS_PATH);
		fd_close(&fd);
	}
	buf_free(&old);
	buf_free(&edited);
	return result;
}

static void
on_rewritten(struct span address, const struct error *failure)
{
	if (failure != NULL) {
		log_failure(LOG_LEVEL_ERROR, "envd", "cannot add " EVENTS_NAME, failure);
		return;
	}
	char *url = xasprintf("http://%s", address.data);
	if (defaults_set_system_variable("E2B_EVENTS_ADDRESS", url))
		restart_state_save();
	free(url);
}

void
hosts_file_set_events_address(const char *address)
{
	static struct background_job job = {WORK_LANE_HOST, .run = rewrite, .done = on_rewritten};

	if (parse_address(span_of(address)).family == AF_UNSPEC) {
		log_message(LOG_LEVEL_ERROR, "envd",
		    "cannot add " EVENTS_NAME ": '%.64s' is not an IP address", address);
		return;
	}
	background_job_request(&job, span_of(address));
}
