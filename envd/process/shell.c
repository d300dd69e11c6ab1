/*
 * The additions are a prelude of shell code, which runs after the profile and before the script.
 * It lies in a file in memory, whose descriptor the prelude closes first of all.
 */
#include "process/shell.h"

#include <sys/mman.h>

#include "base/file.h"
#include "base/limits.h"
#include "process/session.h"
#include "spawn/spawn.h"

_Static_assert(SPAWN_SCRIPT_FD == 7, "the shell code names this descriptor");
#define PRELUDE_PATH "/proc/self/fd/7"
#define CLOSE_PRELUDE "exec 7<&-\n"
#define READ_PRELUDE ". " PRELUDE_PATH " || exit 126; "
#define PROMPT_HOOK "eval \"${ENVD_PRELUDE-}\""
/* Quoting makes four bytes of one at worst. */
#define PRELUDE_BYTES (5 * PROCESS_ARGUMENTS_BYTES)

/*
 * Puts $1 where the profile put the system's directories, and those behind it. What the profile
 * has put in front of them, such as a version manager's directory, stays in front.
 */
static const char restore_path[] =
    "envd_path() {\n"
    " local rest=\"$PATH:\" next front= back= past=\n"
    " while [ \"$rest\" ]; do\n"
    "  case $rest in \"$1\":*) past=1; esac\n"
    "  next=${rest%%:*} rest=${rest#*:}\n"
    "  case $next in /usr/local/sbin | /usr/local/bin | /usr/sbin | /usr/bin | /sbin | /bin)\n"
    "   past=1; esac\n"
    "  if [ -z \"$past\" ]; then front=$front$next:; continue; fi\n"
    "  case :$1: in *:\"$next\":*) ;; *) back=$back:$next; esac\n"
    " done\n"
    " PATH=$front$1$back\n"
    " unset -f envd_path\n"
    "}\n"
    "envd_path ";

struct shell_invocation {
	bool is_bash, is_login, is_interactive;
	char **script; /* the argument of -c, or NULL */
};

void
shell_quote(struct buf *out, const char *text)
{
	buf_add_char(out, '\'');
	for (const char *quote; (quote = strchr(text, '\'')) != NULL; text = quote + 1) {
		buf_add(out, text, (size_t)(quote - text));
		buf_add_text(out, "'\\''");
	}
	buf_add_text(out, text);
	buf_add_char(out, '\'');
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

/* False unless it is a shell with options that are known not to disturb the prelude. */
static bool
parse(char **argv, struct shell_invocation *shell)
{
	const char *slash = strrchr(argv[0], '/'), *name = slash != NULL ? slash + 1 : argv[0];
	bool has_script = false;

	*shell = (struct shell_invocation){.is_bash = strcmp(name, "bash") == 0};
	if (!shell->is_bash && strcmp(name, "sh") != 0)
		return false;
	for (argv++; *argv != NULL && **argv == '-'; argv++) {
		const char *letters = strcmp(*argv, "--login") == 0 ? "l" : *argv + 1;

		if (strcmp(letters, "-noprofile") == 0 || strcmp(letters, "-norc") == 0)
			continue;
		if (letters[strspn(letters, "ceiloux")] != '\0')
			return false;
		has_script |= strchr(letters, 'c') != NULL;
		shell->is_login |= strchr(letters, 'l') != NULL;
		shell->is_interactive |= strchr(letters, 'i') != NULL;
		if (strchr(letters, 'o') != NULL && argv[1] != NULL)
			argv++;
	}
	shell->script = has_script ? argv : NULL;
	return has_script == (*argv != NULL);
}

/* A terminal's shell has no script, so the prelude runs before its first prompt. */
static void
run_at_prompt(struct environment *environment, struct buf *prelude)
{
	buf_add_text(prelude,
	    "unset ENVD_PRELUDE; export -n PROMPT_COMMAND\n"
	    "if [ \"$PROMPT_COMMAND\" = '" PROMPT_HOOK "' ]; then unset PROMPT_COMMAND\n"
	    /* The user's hooks follow ours, and must still see each command's status. */
	    "else envd_status() { return $?; }; ENVD_PRELUDE=envd_status; fi\n");
	environment_add(environment, "ENVD_PRELUDE", buf_text(prelude));
	environment_add(environment, "PROMPT_COMMAND", PROMPT_HOOK);
}

/* BASH_ENV leaves the script as it is, so bash still becomes its last command where it would. */
static bool
reads_bash_env(const struct shell_invocation *shell, const struct environment *environment)
{
	return shell->is_bash && !shell->is_interactive &&
	    environment_get(environment, "BASH_ENV") == NULL &&
	    environment_get(environment, "POSIXLY_CORRECT") == NULL;
}

static int
run_before_script(struct shell_start *start, const struct shell_invocation *shell,
    struct buf *prelude, struct error *error)
{
	const char *script = *shell->script;
	size_t len = strlen(script);
	bool has_session = session_is_wanted(start->environment);

	if (has_session && session_add_prelude(prelude, start, error) != 0)
		return -1;
	if (has_session || sizeof READ_PRELUDE + len > SHELL_ARGUMENT_BYTES) {
		buf_add_text(prelude, "envd_script=");
		shell_quote(prelude, script);
		*shell->script = has_session ? READ_PRELUDE
		    "eval \"$envd_script\"; " SESSION_EPILOGUE
					     : READ_PRELUDE "eval \"$envd_script\"";
	} else if (reads_bash_env(shell, start->environment)) {
		buf_add_text(prelude, "unset BASH_ENV\n");
		environment_add(start->environment, "BASH_ENV", PRELUDE_PATH);
	} else {
		*shell->script = arena_alloc(start->environment->arena, sizeof READ_PRELUDE + len);
		stpcpy(stpcpy(*shell->script, READ_PRELUDE), script);
	}
	if (buf_check(prelude, "the script", error) != 0)
		return -1;

	start->script = memfd_create("script", MFD_CLOEXEC);
	if (start->script < 0 ||
	    fd_write_all(start->script, CLOSE_PRELUDE, strlen(CLOSE_PRELUDE)) != 0 ||
	    fd_write_all(start->script, prelude->data, prelude->len) != 0)
		return error_sys(error, errno, "cannot store the script");
	return 0;
}

int
shell_prepare(struct shell_start *start, struct error *error)
{
	struct environment *environment = start->environment;
	struct buf prelude = {.max = PRELUDE_BYTES};
	struct shell_invocation shell;
	int result = 0;

	if (strcmp(start->argv[0], "/bin/bash") == 0)
		start->argv[0] = find_bash();
	if (!parse(start->argv, &shell))
		return 0;

	bool restores_path = shell.is_login && environment->is_path_chosen;
	if (restores_path) {
		buf_add_text(&prelude, restore_path);
		shell_quote(&prelude, environment_get(environment, "PATH"));
		buf_add_char(&prelude, '\n');
	}
	if (shell.script == NULL) {
		if (restores_path && shell.is_bash && shell.is_interactive &&
		    environment_get(environment, "PROMPT_COMMAND") == NULL)
			run_at_prompt(environment, &prelude);
	} else if (restores_path || session_is_wanted(environment) ||
	    strlen(*shell.script) >= SHELL_ARGUMENT_BYTES) {
		result = run_before_script(start, &shell, &prelude, error);
	}
	buf_free(&prelude);
	return result;
}
