#include "process/shell_state.h"

#include <sha2.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/limits.h"
#include "sandbox/run_directory.h"
#include "shell_code.h"

#define SESSION_VARIABLE "ENVD_SESSION"
#define DIRECTORY_BYTES 64

bool
shell_state_is_wanted(const struct environment *environment)
{
	return environment_get(environment, SESSION_VARIABLE)[0] != '\0';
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

/* A user who filled /run would stop upgrades, so one who can have /dev/shm's gets none there. */
static bool
find_directory(char path[DIRECTORY_BYTES], const struct user *user)
{
	char shared[DIRECTORY_BYTES];
	struct stat status;

	snprintf(path, DIRECTORY_BYTES, RUN_DIRECTORY "/sessions-%u", user->uid);
	snprintf(shared, sizeof shared, "/dev/shm/envd-sessions-%u", user->uid);
	bool can_have_shared = lstat(shared, &status) == 0 ? status.st_uid == user->uid
							   : access("/dev/shm", W_OK) == 0;
	if ((user->uid == 0 || access(path, F_OK) == 0 || !can_have_shared) &&
	    make_directory(path, user))
		return true;
	return make_directory(memcpy(path, shared, sizeof shared), user);
}

static bool
is_shell_name(const char *name)
{
	return name[strspn(name, SHELL_NAME_LETTERS)] == '\0' && (name[0] < '0' || name[0] > '9');
}

int
shell_state_add_prelude(struct buf *prelude, const struct shell_start *start, struct error *error)
{
	const struct environment *environment = start->environment;
	const Process__ProcessConfig *config = start->config;
	const char *session = environment_get(environment, SESSION_VARIABLE);
	char directory[DIRECTORY_BYTES], digest[SHA256_DIGEST_STRING_LENGTH];

	if (!find_directory(directory, start->user)) {
		error_sys(error, errno, "cannot keep a session in '%s'", directory);
		error->code = ERROR_FAILED_PRECONDITION;
		return -1;
	}
	SHA256Data((const uint8_t *)session, strlen(session), digest);
	buf_printf(prelude, "envd_state=%s/%s envd_count=%d envd_bytes=%zu envd_requested='%s",
	    directory, digest, SESSIONS_MAX, SESSION_BYTES,
	    config->has_cwd_case && config->cwd[0] != '\0' ? "PWD" : "");
	for (size_t i = 0; i < config->n_envs; i++) {
		const char *name = config->envs[i]->key;

		if (is_shell_name(name) && strcmp(name, SESSION_VARIABLE) != 0)
			buf_printf(prelude, " %s", name);
	}
	buf_add_text(prelude, "' envd_mark='\036'\n");
	shell_assign(prelude, "envd_path", environment_get(environment, "PATH"));
	buf_add_text(prelude, SH_STATE_LOAD);
	return 0;
}
