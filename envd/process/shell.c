#include "process/shell.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/limits.h"
#include "process/shell_state.h"
#include "shell_code.h"
#include "spawn/proc.h"
#include "spawn/spawn.h"

_Static_assert(SPAWN_SCRIPT_FD == 7, "shell.sh names this descriptor");
/* Quoting makes four bytes of one at worst. */
#define PRELUDE_BYTES (5 * PROCESS_ARGUMENTS_BYTES)
#define PROFILE_BYTES (64 * KIB)
#define WORD_ENDS " \t\n;"
#define QUOTES "\"'"
/* rootfs/00-envd-path.sh, as bake and the packages install it. */
#define PATH_PROFILE "/etc/profile.d/00-envd-path.sh"

struct shell_invocation {
	bool reads_profile;
	char **script; /* the argument of -c, or NULL */
};

void
shell_assign(struct buf *out, const char *name, const char *value)
{
	buf_printf(out, "%s='", name);
	for (const char *quote; (quote = strchr(value, '\'')) != NULL; value = quote + 1) {
		buf_add(out, value, (size_t)(quote - value));
		buf_add_text(out, "'\\''");
	}
	buf_add_text(out, value);
	buf_add_text(out, "'\n");
}

static char **
build_argv(const Process__ProcessConfig *config, struct arena *arena)
{
	char **argv = arena_alloc(arena, (config->n_args + 2) * sizeof *argv);

	argv[0] = config->cmd;
	for (size_t i = 0; i < config->n_args; i++)
		argv[i + 1] = config->args[i];
	return argv;
}

static char *
find_bash(void)
{
	static char *const places[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};

	for (size_t i = 0; i < countof(places); i++) {
		if (access(places[i], F_OK) == 0)
			return places[i];
	}
	return "/bin/sh";
}

/* False unless it is a shell with options that are known not to disturb the additions. */
static bool
parse(char **argv, struct shell_invocation *shell)
{
	const char *slash = strrchr(argv[0], '/'), *name = slash != NULL ? slash + 1 : argv[0];
	bool has_script = false, is_login = false, skips_profile = false;

	if (strcmp(name, "bash") != 0 && strcmp(name, "sh") != 0)
		return false;
	for (argv++; *argv != NULL && **argv == '-'; argv++) {
		const char *letters = strcmp(*argv, "--login") == 0 ? "l" : *argv + 1;

		skips_profile |= strcmp(letters, "-noprofile") == 0;
		if (strcmp(letters, "-noprofile") == 0 || strcmp(letters, "-norc") == 0)
			continue;
		if (letters[strspn(letters, "ceiloux")] != '\0')
			return false;
		has_script |= strchr(letters, 'c') != NULL;
		is_login |= strchr(letters, 'l') != NULL;
		if (strchr(letters, 'o') != NULL && argv[1] != NULL)
			argv++;
	}
	*shell = (struct shell_invocation){is_login && !skips_profile, has_script ? argv : NULL};
	return has_script == (*argv != NULL);
}

/* Adds, each after a space, the values that the profile gives PATH if they are only directories. */
static void
add_resets(struct buf *out, const char *profile)
{
	for (const char *at = profile; *(at += strspn(at, WORD_ENDS)) != '\0';
	     at += strcspn(at, *at == '#' ? "\n" : WORD_ENDS)) {
		if (strncmp(at, "PATH=", strlen("PATH=")) != 0)
			continue;
		const char *value = at + strlen("PATH=") + strspn(at + strlen("PATH="), QUOTES);
		size_t len = strspn(value, SHELL_NAME_LETTERS "/:.+-");

		if (value[0] == '/' && strchr(WORD_ENDS, value[len + strspn(value + len, QUOTES)]))
			buf_printf(out, " %.*s", (int)len, value);
	}
}

/* Sees that the chosen PATH outlasts /etc/profile, and adds any code that the script needs first.
 */
static void
keep_path(const struct shell_start *start, bool has_script, struct buf *code)
{
	const char *path = environment_get(start->environment, "PATH");
	const char *restore = SH_RESTORE_PATH, *gap = strstr(restore, " RESETS");
	struct buf profile = {.max = PROFILE_BYTES}, resets = {0};
	struct error ignored;

	file_read("/etc/profile", &profile, &ignored);
	const char *text = buf_text(&profile);
	bool is_by_file = strstr(text, "/etc/profile.d") != NULL && access(PATH_PROFILE, F_OK) == 0;
	/* Debian's and Alpine's profiles give root the PATH that Docker does. */
	bool is_reset_to_itself = start->user->uid == 0 && strcmp(path, SPAWN_DEFAULT_PATH) == 0 &&
	    strstr(text, path) != NULL;

	if (has_script && !is_by_file && !is_reset_to_itself)
		add_resets(&resets, text);
	if (resets.len > 0)
		buf_printf(code, "%.*s%s%s", (int)(gap - restore), restore, buf_text(&resets),
		    gap + strlen(" RESETS"));
	/* Not in the script, where pkill -f would match its words. */
	if (is_by_file || resets.len > 0)
		environment_set(start->environment, "ENVD_CHOSEN_PATH", path);
	buf_free(&profile);
	buf_free(&resets);
}

/*
 * Bash becomes the last command of "x && y && z", but not of "x; y && z". "&&" will do unless the
 * script may be only a comment, or may send its first commands, and so ours, to the background.
 */
static const char *
separator_before(const char *script)
{
	char first = script[strspn(script, " \t\n")];

	for (const char *at = script; (at = strchr(at, '&')) != NULL; at++) {
		if (at[1] != '&' && (at == script || strchr("&<>", at[-1]) == NULL))
			return "; ";
	}
	return first == '#' || first == '\0' ? "; " : " && ";
}

/* The prelude is a file in memory, which the shell reads after its profile and closes at once. */
static int
move_to_prelude(struct shell_start *start, char **script, const char *prefix, struct error *error)
{
	bool has_state = shell_state_is_wanted(start->environment);
	struct buf prelude = {.max = PRELUDE_BYTES};

	buf_printf(&prelude, "%s%s\n", SH_PRELUDE_BEGIN, prefix);
	int result = has_state ? shell_state_add_prelude(&prelude, start, error) : 0;
	shell_assign(&prelude, "envd_script", *script);
	buf_add_text(&prelude, SH_PRELUDE_END);
	*script = has_state ? SH_RUN_PRELUDE "; " SH_STATE_SAVE : SH_RUN_PRELUDE;

	if (result == 0)
		result = buf_check(&prelude, "the script", error);
	if (result == 0 &&
	    ((start->script = memfd_create("script", MFD_CLOEXEC)) < 0 ||
		fd_write_all(start->script, prelude.data, prelude.len) != 0))
		result = error_sys(error, errno, "cannot store the script");
	buf_free(&prelude);
	return result;
}

/* Has the script follow the prefix, which may be empty. */
static int
arrange_script(struct shell_start *start, char **script, struct buf *prefix, struct error *error)
{
	size_t size = (prefix->len > 0 ? prefix->len + sizeof " && " : 1) + strlen(*script);

	if (size > SHELL_ARGUMENT_BYTES || shell_state_is_wanted(start->environment))
		return move_to_prelude(start, script, buf_text(prefix), error);
	if (prefix->len > 0) {
		buf_printf(prefix, "%s%s", separator_before(*script), *script);
		*script = arena_strdup(start->environment->arena, buf_text(prefix));
	}
	return 0;
}

int
shell_prepare(struct shell_start *start, struct error *error)
{
	struct shell_invocation shell;
	struct buf prefix = {0};

	start->argv = build_argv(start->config, start->environment->arena);
	if (strcmp(start->argv[0], "/bin/bash") == 0)
		start->argv[0] = find_bash();
	if (!parse(start->argv, &shell))
		return 0;
	if (shell.reads_profile && start->environment->is_path_chosen)
		keep_path(start, shell.script != NULL, &prefix);
	int result = shell.script != NULL ? arrange_script(start, shell.script, &prefix, error) : 0;
	buf_free(&prefix);
	return result;
}

/* The script from its last command on, going by quotes and separators. NULL if it has only one. */
static const char *
last_of_several(const char *script)
{
	const char *last = NULL;
	size_t count = 0;
	bool is_between = true;
	char quote = 0;

	for (const char *at = script; *at != '\0'; at++) {
		if (*at == '\\' && quote != '\'' && at[1] != '\0') {
			at++;
		} else if (quote != 0) {
			quote = *at != quote ? quote : 0;
		} else if (*at == '#' && (is_between || at[-1] == ' ')) {
			at += strcspn(at, "\n") - 1;
		} else if (strchr(";&|\n", *at) != NULL) {
			is_between = true;
		} else if (*at != ' ' && *at != '\t') {
			last = is_between ? at : last;
			count += is_between;
			is_between = false;
			quote = *at == '"' || *at == '\'' ? *at : 0;
		}
	}
	return count > 1 ? last : NULL;
}

bool
shell_awaits_last_command(pid_t pid, const Process__ProcessConfig *config, struct arena *arena)
{
	struct shell_invocation shell;
	char path[64];

	if (!parse(build_argv(config, arena), &shell) || shell.script == NULL)
		return false;
	const char *last = last_of_several(*shell.script);
	if (last == NULL)
		return true;

	snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
	struct buf children = file_contents(path);
	uint64_t newest = 0;
	for (struct span rest = buf_span(&children); rest.len > 0;)
		span_to_u64(span_cut(&rest, ' '), &newest);
	buf_free(&children);
	/* gVisor lists no children. The name is then empty, and matches. */
	struct proc_status awaited = proc_read_status((pid_t)newest);
	return strstr(last, awaited.name) != NULL;
}
