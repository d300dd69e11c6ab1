#include "fsutil/write/copy.h"

#include <sys/sendfile.h>

#include "base/file.h"
#include "base/limits.h"
#include "fsutil/write/exit_hold.h"

#define STEP_BYTES (8 * MIB)

/* Best first: the first way can share blocks, and only the last works on every kind of file. */
static ssize_t
copy_step(int from, int to, size_t length)
{
	char block[32 * KIB];
	/* copy_file_range believes the size, which is 0 for the files of /proc. */
	ssize_t got = copy_file_range(from, NULL, to, NULL, length, 0);

	if (got > 0 || (got = sendfile(to, from, NULL, length)) >= 0 ||
	    (errno != EINVAL && errno != ENOSYS))
		return got;
	got = read(from, block, min_size(length, sizeof block));
	return got > 0 && fd_write_all(to, block, (size_t)got) != 0 ? -1 : got;
}

int64_t
copy_bytes(int from, int to, uint64_t length, bool may_stop)
{
	uint64_t copied = 0;

	for (ssize_t step = 1; step > 0 && copied < length; copied += (uint64_t)step) {
		if (may_stop && exit_hold_check(&(struct error){0}) != 0) {
			errno = ECANCELED;
			return -1;
		}
		if ((step = copy_step(from, to, min_size(length - copied, STEP_BYTES))) < 0)
			return -1;
	}
	return (int64_t)copied;
}
