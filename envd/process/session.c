#include "process/session.h"

#include <sha2.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/limits.h"
#include "sandbox/run_directory.h"

#define SESSION_VARIABLE "ENVD_SESSION"

/*
 * The state is the output of export -p, in which PWD is the directory. A variable that still has
 * its default value is left out, so that a later /init reaches the session. The state is written
 * only if it has changed, so that a server that ends late undoes nothing.
 */
static const char functions[] =
    "envd_default() {\n"
    " eval \"[ \\\"\\${$1+x}\\\" ] || echo unset $1; [ \\\"\\${$1-}\\\" != \\\"\\$2\\\" ]\" ||\n"
    "  command unset $1\n"
    "}\n"
    "envd_dump() {\n"
    " [ -z \"${BASH_VERSION-}\" ] || set -o posix\n"
    " envd_defaults; command unset SHLVL _; export PWD; export -p\n"
    "}\n"
    "envd_write() (\n"
    " LC_ALL=C; unset IFS; umask 077\n"
    " if [ ${#envd_saved} -gt $envd_bytes ]; then\n"
    "  echo \"envd: the session was not saved: its variables are over $envd_bytes bytes\" >&2\n"
    "  exit\n"
    " fi\n"
    " command cd \"${envd_file%/*}\" || exit\n"
    " if [ ! -e \"$envd_file\" ]; then\n"
    "  set -- $(command -p ls -t)\n"
    "  [ $# -lt $envd_count ] || { shift $((envd_count - 1)); command -p rm -f \"$@\"; }\n"
    " fi\n"
    " printf '%s\\n' \"$envd_saved\" >|$$ && command -p mv -f $$ \"$envd_file\"\n"
    ")\n"
    "envd_save() {\n"
    " set -- \"$(envd_dump 2>/dev/null)\"\n"
    " [ \"$1\" = \"$envd_saved\" ] || { envd_saved=$1; envd_write || :; }\n"
    "}\n"
    "envd_enter() {\n"
    " command cd \"$1\" 2>/dev/null || {\n"
    "  printf \"envd: cannot enter the session's directory '%s'; running in '%s'\\n\" \\\n"
    "   \"$1\" \"$envd_here\" >&2\n"
    "  command cd \"$envd_here\"\n"
    " }\n"
    " OLDPWD=$2\n"
    "}\n"
    "envd_here=$PWD envd_path=${PATH-} envd_saved=\n"
    "if command -p touch -c \"$envd_file\" && [ -e \"$envd_file\" ]; then\n"
    " envd_saved=$(command -p cat \"$envd_file\")\n"
    " command eval \"$envd_saved\" 2>/dev/null || :\n"
    "fi\n";

bool
session_is_wanted(const struct environment *environment)
{
	return span_of(environment_get(environment, SESSION_VARIABLE)).len > 0;
}

static bool
make_directory(const char *path, const struct user *user)
{
	struct stat status;

	if (lstat(path, &status) != 0 &&
	    (mkdir(path, 0700) != 0 ||
		fchownat(AT_FDCWD, path, user->uid, (gid_t)-1, AT_SYMLINK_NOFOLLOW) != 0 ||
		lstat(path, &status) != 0))
		return false;
	errno = EEXIST;
	return S_ISDIR(status.st_mode) && status.st_uid == user->uid;
}

static int
add_file(struct buf *prelude, const struct shell_start *start, struct error *error)
{
	/* The second is for a daemon that is not root, or whose root is read-only. */
	static const char *const places[] = {RUN_DIRECTORY "/sessions", "/dev/shm/envd-sessions"};
	const char *name = environment_get(start->environment, SESSION_VARIABLE);
	char path[64], digest[SHA256_DIGEST_STRING_LENGTH];

	for (size_t i = 0; i < countof(places); i++) {
		snprintf(path, sizeof path, "%s-%u", places[i], start->user->uid);
		if (make_directory(path, start->user)) {
			buf_printf(prelude, "envd_file=%s/%s envd_count=%d envd_bytes=%zu\n", path,
			    SHA256Data((const uint8_t *)name, strlen(name), digest), SESSIONS_MAX,
			    SESSION_BYTES);
			return 0;
		}
	}
	error_sys(error, errno, "cannot keep a session in '%s'", path);
	error->code = ERROR_FAILED_PRECONDITION;
	return -1;
}

/* The length of the name in "NAME=value", or 0 if a shell can have no such variable. */
static int
name_length(const char *entry)
{
	size_t len =
	    strspn(entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz0123456789");

	return entry[len] == '=' && (entry[0] < '0' || entry[0] > '9') ? (int)len : 0;
}

static void
add_override(struct buf *prelude, const char *entry)
{
	/* A PATH that comes with every command must not undo a virtual environment. */
	if (strncmp(entry, "PATH=", strlen("PATH=")) == 0) {
		buf_add_text(prelude, "case :${PATH-}: in *:");
		shell_quote(prelude, entry + strlen("PATH="));
		buf_add_text(prelude, ":*) ;; *) export PATH=\"$envd_path\"; esac\n");
	} else {
		buf_add_text(prelude, "command export ");
		shell_quote(prelude, entry);
		buf_add_text(prelude, " 2>/dev/null || :\n");
	}
}

int
session_add_prelude(struct buf *prelude, const struct shell_start *start, struct error *error)
{
	const struct environment *environment = start->environment;
	const Process__ProcessConfig *config = start->config;

	if (add_file(prelude, start, error) != 0)
		return -1;
	buf_add_text(prelude, functions);
	buf_printf(prelude, "envd_enter \"$%s\" \"${OLDPWD-}\"\n",
	    config->has_cwd_case && config->cwd[0] != '\0' ? "envd_here" : "PWD");

	buf_add_text(prelude, "envd_defaults() { :\n");
	for (size_t i = 0; i < environment->count; i++) {
		const char *entry = environment->entries[i];
		int len = name_length(entry);

		if (len > 0 && !environment->is_requested[i]) {
			buf_printf(prelude, "envd_default %.*s ", len, entry);
			shell_quote(prelude, entry + len + 1);
			buf_add_char(prelude, '\n');
		}
	}
	buf_add_text(prelude, "}\n");
	for (size_t i = 0; i < environment->count; i++) {
		if (environment->is_requested[i] && name_length(environment->entries[i]) > 0)
			add_override(prelude, environment->entries[i]);
	}
	/* The request's directory and variables count from now on, however the command ends. */
	buf_add_text(prelude, "envd_save; trap '" SESSION_SAVE "' EXIT\n");
	return 0;
}
