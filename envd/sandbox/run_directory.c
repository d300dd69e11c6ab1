#include "sandbox/run_directory.h"

#include <sys/stat.h>

#include "base/file.h"

void
run_directory_make(void)
{
	/* Every user must be able to enter it, whatever the umask. */
	if (mkdir(RUN_DIRECTORY, 0755) == 0)
		chmod(RUN_DIRECTORY, 0755);
}

int
run_directory_write(const char *path, struct span contents, mode_t mode, struct error *error)
{
	run_directory_make();
	return file_replace(path, contents, mode, error);
}
