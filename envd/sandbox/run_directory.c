#include "sandbox/run_directory.h"

#include <pthread.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"

/* Held while a file is written too, so that an old copy can never replace a newer file. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct copy {
	char *path;
	struct buf contents;
	mode_t mode; /* 0 for a file that the daemon has removed */
} * copies;
static size_t copy_count;

static void
keep_copy(const char *path, struct span contents, mode_t mode)
{
	size_t i = 0;

	while (i < copy_count && strcmp(copies[i].path, path) != 0)
		i++;
	if (i == copy_count) {
		copies = xgrowarray(copies, copy_count++, sizeof *copies);
		copies[i] = (struct copy){.path = xstrdup(path)};
	}
	buf_free(&copies[i].contents);
	buf_add(&copies[i].contents, contents.data, contents.len);
	copies[i].mode = mode;
}

/* Returns -1 with errno. One that exists is no failure. */
static int
make_directory(const char *path, mode_t mode)
{
	/* On a frozen filesystem, mkdir waits even if it has nothing to do. */
	if (access(path, F_OK) == 0)
		return 0;
	if (mkdir(path, mode) != 0)
		return errno == EEXIST ? 0 : -1;
	/* Whatever the umask. */
	return chmod(path, mode);
}

static int
make_run_directory(void)
{
	return make_directory("/run", 0755) == 0 ? make_directory(RUN_DIRECTORY, 0755) : -1;
}

static int
write_file(const char *path, struct span contents, mode_t mode, struct error *error)
{
	char *parent = path_parent_copy(path);
	int result = make_run_directory() != 0 || make_directory(parent, 0700) != 0
	    ? error_sys(error, errno, "cannot create '%s'", path)
	    : file_replace(path, contents, mode, error);

	free(parent);
	return result;
}

void
run_directory_start(void)
{
	static const char *const inherited[] = {RUN_SANDBOX_ID_PATH, RUN_TEMPLATE_ID_PATH,
	    RUN_CA_STATE_PATH, RUN_CPU_TARGET_PATH, RUN_FORWARDING_PATH, RUN_SERVICES_PATH,
	    RUN_GUEST_FROZEN_PATH};
	struct stat status;

	make_run_directory();
	/* Kubernetes makes a volume that every user can write, and so could replace the state in.
	 */
	if (stat(RUN_DIRECTORY, &status) == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
		chmod(RUN_DIRECTORY, 0755);
	for (size_t i = 0; i < countof(inherited); i++)
		run_directory_adopt(inherited[i]);
}

void
run_directory_adopt(const char *path)
{
	struct buf contents = {.max = INIT_FILE_BYTES};
	struct stat status;
	struct error missing;

	if (stat(path, &status) == 0 && file_read(path, &contents, &missing) == 0)
		keep_copy(path, buf_span(&contents), status.st_mode & 0777);
	buf_free(&contents);
}

int
run_directory_write(const char *path, struct span contents, mode_t mode, struct error *error)
{
	pthread_mutex_lock(&lock);
	int result = write_file(path, contents, mode, error);
	if (result == 0)
		keep_copy(path, contents, mode);
	pthread_mutex_unlock(&lock);
	return result;
}

void
run_directory_remove(const char *path)
{
	pthread_mutex_lock(&lock);
	keep_copy(path, span_of(""), 0);
	unlink(path);
	pthread_mutex_unlock(&lock);
}

static bool
is_missing(const struct copy *copy)
{
	return copy->mode != 0 && access(copy->path, F_OK) != 0 && errno == ENOENT;
}

bool
run_directory_has_losses(void)
{
	bool has_losses = false;

	if (pthread_mutex_trylock(&lock) != 0)
		return false;
	for (size_t i = 0; i < copy_count; i++)
		has_losses = has_losses || is_missing(&copies[i]);
	pthread_mutex_unlock(&lock);
	return has_losses;
}

void
run_directory_restore(void)
{
	struct error ignored;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < copy_count; i++) {
		if (is_missing(&copies[i]))
			write_file(copies[i].path, buf_span(&copies[i].contents), copies[i].mode,
			    &ignored);
	}
	pthread_mutex_unlock(&lock);
}
