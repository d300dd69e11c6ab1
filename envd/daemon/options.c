#include "daemon/options.h"

#include "base/address.h"
#include "base/alloc.h"
#include "base/utf8.h"
#include "sandbox/boot.h"
#include "sandbox/caller.h"
#include "sandbox/defaults.h"
#include "sandbox/presets.h"
#include "sandbox/restart_state.h"

#define DEFAULT_CGROUP_ROOT "/sys/fs/cgroup"

enum flag_kind {
	FLAG_BOOL,
	FLAG_NUMBER,
	FLAG_LEVEL,
	FLAG_TEXT,
	/* These may be repeated. */
	FLAG_COMMANDS,
	FLAG_ADDRESSES,
	FLAG_VARIABLES,
};

static const char *const expectations[] = {
    [FLAG_BOOL] = "true or false",
    [FLAG_NUMBER] = "a number from 0 to 65535",
    [FLAG_LEVEL] = "debug, info, warn, error or off",
    [FLAG_COMMANDS] = "a command, in UTF-8",
    [FLAG_ADDRESSES] = "tcp:HOST:PORT, unix:PATH or vsock:PORT",
    [FLAG_VARIABLES] = "NAME=VALUE",
};

struct flag {
	const char *name;
	enum flag_kind kind;
	size_t offset;
	const char *initial; /* or NULL, for zero */
	const char *help;
};

#define AT(member) offsetof(struct options, member)

static const struct flag flags[] = {
    {"allow-origin", FLAG_TEXT, AT(allow_origin), "*",
	"the origin that browsers may call from; empty for none"},
    {"bind", FLAG_TEXT, AT(bind), "", "the address to listen on; empty for all"},
    {"cgroup-root", FLAG_TEXT, AT(cgroup_root), DEFAULT_CGROUP_ROOT, "where cgroup v2 is mounted"},
    {"commit", FLAG_BOOL, AT(commit), NULL, "print the source revision and exit"},
    {"env", FLAG_VARIABLES, AT(variables), NULL, "NAME=VALUE for every command; may be repeated"},
    {"forward-addr", FLAG_TEXT, AT(forward_addr), "169.254.0.21",
	"the IPv4 or IPv6 address at which loopback ports are offered; empty for none"},
    {"help", FLAG_BOOL, AT(help), NULL, "print this text and exit"},
    {"inherit-env", FLAG_BOOL, AT(inherit_env), NULL,
	"give commands the daemon's environment and directory"},
    {"isnotfc", FLAG_BOOL, AT(isnotfc), NULL,
	"not in Firecracker: no metadata service, log export or CPU changes"},
    {"listen", FLAG_ADDRESSES, AT(listeners), NULL,
	"tcp:HOST:PORT, unix:PATH or vsock:PORT, in place of -bind and -port; may be repeated"},
    {"log-level", FLAG_LEVEL, AT(log_level), NULL,
	"what reaches stderr: debug, info, warn, error or off (default warn, if no collector)"},
    {"mmds-addr", FLAG_TEXT, AT(mmds_addr), "169.254.169.254:80",
	"HOST:PORT of the metadata service; empty for none, as with -isnotfc"},
    {"no-cgroups", FLAG_BOOL, AT(no_cgroups), NULL, "run without cgroups"},
    {"no-seccomp", FLAG_BOOL, AT(no_seccomp), NULL, "run without the system-call filter"},
    {"port", FLAG_NUMBER, AT(port), "49983", "the TCP port to listen on"},
    {"resume-handover", FLAG_BOOL, AT(resume_handover), NULL, "started by a live upgrade"},
    {"seccomp-trap", FLAG_BOOL, AT(seccomp_trap), NULL,
	"for tests: a system call that the filter refuses ends the daemon"},
    {"start", FLAG_COMMANDS, AT(services), NULL,
	"a command to run as a service, and again when it fails; may be repeated"},
    {"stop-timeout", FLAG_NUMBER, AT(stop_timeout), "8",
	"as process 1: the seconds between a shutdown's SIGTERM and its SIGKILL"},
    {"timeout-kills-group", FLAG_BOOL, AT(timeout_kills_group), NULL,
	"a command's deadline kills its descendants too"},
    {"token-file", FLAG_TEXT, AT(token_file), NULL, "a file that holds the access token"},
    {"user", FLAG_TEXT, AT(user), NULL, "the default user, until /init names one"},
    {"verbose", FLAG_BOOL, AT(verbose), NULL, "copy log records to stdout"},
    {"version", FLAG_BOOL, AT(version), NULL, "print the version and exit"},
    {"workdir", FLAG_TEXT, AT(workdir), NULL, "the default directory, until /init names one"},
};

/* From a container, Firecracker's metadata address leads to that of the node's cloud. */
static const char *
initial_value(const struct flag *flag)
{
	return flag->offset == AT(mmds_addr) && boot_is_container() ? "" : flag->initial;
}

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
parse_number(const char *value, uint16_t *result)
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
	*result = (uint16_t)number;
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
	case FLAG_NUMBER:
		return parse_number(value, member);
	case FLAG_LEVEL:
		options->has_log_level = true;
		return log_parse_level(value, member);
	case FLAG_COMMANDS:
		words_add(member, value);
		return value[0] != '\0' && utf8_is_text(span_of(value));
	case FLAG_ADDRESSES:
		words_add(member, value);
		return address_parse(
			   &(struct address){0}, value, ADDRESS_TO_LISTEN, &(struct error){0}) == 0;
	case FLAG_VARIABLES:
		words_add(member, value);
		return value[0] != '=' && strchr(value, '=') != NULL;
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
	return argument[0] == '-' && !is_one_of(argument, "- --");
}

static void
ignore(struct options *options, const char *word)
{
	if (options->first_stray == NULL)
		options->first_stray = word;
	words_add(&options->strays, word);
}

/* Once one word was not meant for the daemon, a later flag that it lacks may not be either. */
static int
parse_words(struct options *options, char *const *argv, struct error *error)
{
	bool has_ended = false;

	options->flags = argv;
	options->first_stray = NULL;
	for (; *argv != NULL && !options->help; argv++) {
		has_ended = has_ended || strcmp(*argv, "--") == 0;
		if (has_ended || !is_flag(*argv)) {
			ignore(options, *argv);
			continue;
		}
		const char *text = *argv + ((*argv)[1] == '-' ? 2 : 1);
		struct span name = {text, strcspn(text, "=")};
		const struct flag *flag = find_flag(name);
		const char *value = "true";

		if (flag == NULL && options->first_stray != NULL) {
			ignore(options, *argv);
			continue;
		}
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
			    flag->name, expectations[flag->kind], value);
	}
	return 0;
}

static int
parse_both(
    struct options *options, const struct words *file, char *const *argv, struct error *error)
{
	*options = (struct options){0};
	for (size_t i = 0; i < countof(flags); i++) {
		if (flags[i].initial != NULL)
			set_flag(options, &flags[i], initial_value(&flags[i]));
	}
	if (file->count > 0 && parse_words(options, file->items, error) != 0)
		return error_set(error, error->code, "%s: %s", FLAG_FILE_PATH, error->message);
	if (parse_words(options, argv + (*argv != NULL), error) != 0)
		return -1;
	if (options->cgroup_root[0] == '\0')
		options->cgroup_root = DEFAULT_CGROUP_ROOT;
	if (options->isnotfc || options->mmds_addr[0] == '\0')
		options->mmds_addr = NULL;
	return 0;
}

bool
options_only_print(const struct options *options)
{
	return options->help || options->version || options->commit;
}

int
options_parse(struct options *options, char *const *argv, struct error *error)
{
	struct words file = {0};

	if (parse_both(options, &file, argv, error) != 0)
		return -1;
	/* An upgrade tries the new binary with -version, and must learn of a bad file then. */
	if (options_only_print(options) && !options->resume_handover)
		return 0;
	if (flag_file_read(FLAG_FILE_PATH, &file, error) != 0)
		return -1;
	return file.count > 0 ? parse_both(options, &file, argv, error) : 0;
}

static void
apply_token(const struct options *options)
{
	struct error error;

	if (options->token_file == NULL || presets_read_token(options->token_file, &error) == 0)
		return;
	/* To exit now would lose what was handed over. Everyone is refused until /init. */
	if (!options->resume_handover)
		fatal("-token-file: %s", error.message);
	log_failure(LOG_LEVEL_WARN, "envd", "-token-file", &error);
}

/* Settings that were put in the environment for the daemon, which does not read them there. */
static void
warn_of_variable(const struct options *options, const char *name, const char *value)
{
	bool is_for_daemon = strcasestr(name, "ENVD") != NULL ||
	    is_one_of(name, "FLAGS OPTS OPTIONS DAEMON_OPTS DAEMON_ARGS");

	if (strcmp(name, "ENVD_TOKEN") == 0) {
		if (options->token_file == NULL)
			log_message(LOG_LEVEL_WARN, "envd",
			    "ENVD_TOKEN is for the client alone: the daemon takes -token-file");
	} else if (is_for_daemon && value[0] == '-' && strcmp(name, "ENVD_FLAGS") != 0) {
		log_message(LOG_LEVEL_WARN, "envd",
		    "ignoring the flags in %s: the variable for them is ENVD_FLAGS", name);
	}
}

/* Not the daemon's secrets; nor its HOME, if the variables are for another user. */
static bool
may_be_inherited(const char *name)
{
	return !is_one_of(name, "ENVD_TOKEN ENVD_FLAGS " RESTART_STATE_VARIABLE) &&
	    presets_apply_to(name, &(struct user){.uid = geteuid()});
}

static void
apply_environment(const struct options *options)
{
	for (char **entry = environ; *entry != NULL; entry++) {
		struct span value = span_of(*entry), cut = span_cut(&value, '=');
		char *name = xstrndup(cut.data, cut.len);

		warn_of_variable(options, name, value.len > 0 ? value.data : "");
		if (strcmp(name, "PATH") == 0)
			presets_warn_if_unexpanded(*entry);
		if (options->inherit_env && may_be_inherited(name))
			presets_add_variable(*entry);
		free(name);
	}
}

void
options_apply(const struct options *options)
{
	log_settings.is_verbose = options->verbose;
	log_settings.is_stderr_level_chosen = options->has_log_level;
	if (options->has_log_level)
		log_settings.stderr_level = options->log_level;
	for (size_t i = 0; i < options->strays.count; i++)
		log_message(
		    LOG_LEVEL_WARN, "envd", "ignoring the argument '%s'", options->strays.items[i]);

	apply_token(options);
	presets_set_owner(options->user);
	apply_environment(options);
	if (options->inherit_env) {
		char *directory = getcwd(NULL, 0);

		defaults_set_workdir(directory);
		free(directory);
	}
	for (size_t i = 0; i < options->variables.count; i++) {
		presets_warn_if_unexpanded(options->variables.items[i]);
		presets_add_variable(options->variables.items[i]);
	}
	defaults_set_workdir(options->workdir);
	caller_set_default_user(options->user);
}

const char **
options_upgrade_command(const struct options *options, const char *extra_flag)
{
	struct words words = {0};

	/* They go first, since E2B's daemon stops at a stray word. */
	words_add(&words, "");
	if (!options->resume_handover)
		words_add(&words, "--resume-handover");
	if (extra_flag != NULL)
		words_add(&words, extra_flag);
	for (char *const *word = options->flags; *word != NULL; word++)
		words_add(&words, *word);
	return (const char **)words.items;
}

void
options_print_usage(FILE *out)
{
	fputs("usage: envd [flags]\n", out);
	for (const struct flag *flag = flags; flag < flags + countof(flags); flag++) {
		fprintf(out, "  -%s%s\n\t%s", flag->name, flag->kind == FLAG_BOOL ? "" : " value",
		    flag->help);
		if (span_of(initial_value(flag)).len > 0)
			fprintf(out, " (default %s)", initial_value(flag));
		fputc('\n', out);
	}
}
