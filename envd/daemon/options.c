#include "daemon/options.h"

#include "base/alloc.h"
#include "base/span.h"

#define DEFAULT_CGROUP_ROOT "/sys/fs/cgroup"

enum flag_kind {
	FLAG_BOOL,
	FLAG_PORT,
	FLAG_TEXT,
};

struct flag {
	const char *name;
	enum flag_kind kind;
	size_t offset;
	const char *initial; /* NULL for a boolean, which starts false */
	const char *help;
};

#define AT(member) offsetof(struct options, member)

static const struct flag flags[] = {
    {"allow-origin", FLAG_TEXT, AT(allow_origin), "*",
	"the origin that browsers may call from; empty for none"},
    {"bind", FLAG_TEXT, AT(bind), "", "the address to listen on; empty for all"},
    {"cgroup-root", FLAG_TEXT, AT(cgroup_root), DEFAULT_CGROUP_ROOT, "where cgroup v2 is mounted"},
    {"commit", FLAG_BOOL, AT(commit), NULL, "print the source revision and exit"},
    {"forward-addr", FLAG_TEXT, AT(forward_addr), "169.254.0.21",
	"the address at which loopback ports are offered; empty for none"},
    {"help", FLAG_BOOL, AT(help), NULL, "print this text and exit"},
    {"isnotfc", FLAG_BOOL, AT(isnotfc), NULL,
	"not in Firecracker: no metadata service, log export or CPU changes"},
    {"mmds-addr", FLAG_TEXT, AT(mmds_addr), "169.254.169.254:80",
	"HOST:PORT of the metadata service"},
    {"no-cgroups", FLAG_BOOL, AT(no_cgroups), NULL, "run without cgroups"},
    {"no-seccomp", FLAG_BOOL, AT(no_seccomp), NULL, "run without the system-call filter"},
    {"port", FLAG_PORT, AT(port), "49983", "the TCP port to listen on"},
    {"resume-handover", FLAG_BOOL, AT(resume_handover), NULL, "started by a live upgrade"},
    {"seccomp-trap", FLAG_BOOL, AT(seccomp_trap), NULL,
	"for tests: a system call that the filter refuses ends the daemon"},
    {"timeout-kills-group", FLAG_BOOL, AT(timeout_kills_group), NULL,
	"a command's deadline kills its whole process group"},
    {"verbose", FLAG_BOOL, AT(verbose), NULL, "copy log records to stdout"},
    {"version", FLAG_BOOL, AT(version), NULL, "print the version and exit"},
};

static bool
is_one_of(const char *value, const char *words)
{
	for (struct span rest = span_of(words); rest.len > 0;) {
		if (span_is(span_cut(&rest, ' '), value))
			return true;
	}
	return false;
}

static bool
parse_port(const char *value, uint16_t *port)
{
	struct span text = span_of(value);
	int base = 10;
	char *end;

	span_skip_prefix(&text, "+");
	if (span_skip_prefix(&text, "0x"))
		base = 16;
	else if (span_skip_prefix(&text, "0b"))
		base = 2;
	else if (span_skip_prefix(&text, "0o") || text.data[0] == '0')
		base = 8;
	if (hex_value(text.data[0]) < 0)
		return false;

	unsigned long number = strtoul(text.data, &end, base);
	*port = (uint16_t)number;
	return *end == '\0' && number <= UINT16_MAX;
}

static bool
set_flag(struct options *options, const struct flag *flag, const char *value)
{
	void *member = (char *)options + flag->offset;

	switch (flag->kind) {
	case FLAG_BOOL:
		*(bool *)member = is_one_of(value, "1 t T true TRUE True");
		return *(bool *)member || is_one_of(value, "0 f F false FALSE False");
	case FLAG_PORT:
		return parse_port(value, member);
	default:
		*(const char **)member = value;
		return true;
	}
}

static const struct flag *
find_flag(struct span name)
{
	if (span_is(name, "h"))
		name = span_of("help");
	for (size_t i = 0; i < countof(flags); i++) {
		if (span_is(name, flags[i].name))
			return &flags[i];
	}
	return NULL;
}

static bool
is_flag(const char *argument)
{
	return argument != NULL && argument[0] == '-' && !is_one_of(argument, "- --");
}

int
options_parse(struct options *options, char *const *argv, struct error *error)
{
	*options = (struct options){0};
	for (size_t i = 0; i < countof(flags); i++) {
		if (flags[i].initial != NULL)
			set_flag(options, &flags[i], flags[i].initial);
	}

	options->flags = argv + (*argv != NULL);
	for (argv = options->flags; is_flag(*argv) && !options->help; argv++) {
		const char *text = *argv + ((*argv)[1] == '-' ? 2 : 1);
		struct span name = {text, strcspn(text, "=")};
		const struct flag *flag = find_flag(name);
		const char *value = "true";

		if (flag == NULL)
			return error_set(error, ERROR_INVALID_ARGUMENT, "there is no flag -%.*s",
			    SPAN_ARG(name));
		if (text[name.len] == '=')
			value = text + name.len + 1;
		else if (flag->kind != FLAG_BOOL && (value = *++argv) == NULL)
			return error_set(
			    error, ERROR_INVALID_ARGUMENT, "-%s needs a value", flag->name);
		if (!set_flag(options, flag, value))
			return error_set(error, ERROR_INVALID_ARGUMENT, "-%s needs %s, not '%s'",
			    flag->name,
			    flag->kind == FLAG_BOOL ? "true or false" : "a number from 0 to 65535",
			    value);
	}
	options->ignored = argv;
	if (options->cgroup_root[0] == '\0')
		options->cgroup_root = DEFAULT_CGROUP_ROOT;
	return 0;
}

static size_t
count_arguments(const char *const *argv)
{
	size_t count = 0;

	while (argv[count] != NULL)
		count++;
	return count;
}

const char **
options_command_line(
    const struct options *options, const char *program, const char *const *more_flags)
{
	size_t count =
	    1 + count_arguments((const char *const *)options->flags) + count_arguments(more_flags);
	const char **argv = xcalloc(count + 1, sizeof *argv), **next = argv;
	char *const *own = options->flags;

	*next++ = program;
	while (own != options->ignored)
		*next++ = *own++;
	while (*more_flags != NULL)
		*next++ = *more_flags++;
	while (*own != NULL)
		*next++ = *own++;
	return argv;
}

void
options_print_usage(FILE *out)
{
	fputs("usage: envd [flags]\n", out);
	for (const struct flag *flag = flags; flag < flags + countof(flags); flag++) {
		fprintf(out, "  -%s%s\n\t%s", flag->name, flag->kind == FLAG_BOOL ? "" : " value",
		    flag->help);
		if (flag->initial != NULL && flag->initial[0] != '\0')
			fprintf(out, " (default %s)", flag->initial);
		fputc('\n', out);
	}
}
