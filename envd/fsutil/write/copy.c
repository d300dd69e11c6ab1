#include "fsutil/write/copy.h"

#include <sys/sendfile.h>

#include "base/file.h"
#include "base/limits.h"
#include "fsutil/write/exit_hold.h"

#define STEP_BYTES (1024 * MIB)
#define INTERRUPTIBLE_STEP_BYTES (8 * MIB)

/* Best first: the first can share blocks, and only the last works on every kind of file. */
enum copy_method {
	COPY_FILE_RANGE,
	SENDFILE,
	READ_AND_WRITE,
};

static ssize_t
copy_step(enum copy_method method, int from, int to, size_t length)
{
	char block[32 * KIB];

	if (method == COPY_FILE_RANGE)
		return copy_file_range(from, NULL, to, NULL, length, 0);
	if (method == SENDFILE)
		return sendfile(to, from, NULL, length);
	ssize_t got = read(from, block, min_size(length, sizeof block));
	return got > 0 && fd_write_all(to, block, (size_t)got) != 0 ? -1 : got;
}

static bool
is_unsupported(int errnum)
{
	return errnum == EXDEV || errnum == EINVAL || errnum == ENOSYS || errnum == ENOTSUP ||
	    errnum == EBADF || errnum == EPERM;
}

int64_t
copy_bytes(int from, int to, uint64_t length)
{
	enum copy_method method = COPY_FILE_RANGE;
	uint64_t copied = 0;

	while (copied < length) {
		ssize_t step = copy_step(method, from, to, min_size(length - copied, STEP_BYTES));

		if (step > 0) {
			copied += (uint64_t)step;
		} else if (step == 0) {
			/* copy_file_range believes the size, which is 0 for the files of /proc. */
			if (copied > 0 || method != COPY_FILE_RANGE)
				break;
			method++;
		} else if (method != READ_AND_WRITE && is_unsupported(errno)) {
			method++;
		} else if (errno != EINTR) {
			return -1;
		}
	}
	return (int64_t)copied;
}

int64_t
copy_bytes_until_shutdown(int from, int to, uint64_t length)
{
	struct error ignored;

	for (uint64_t copied = 0; exit_hold_check(&ignored) == 0;) {
		int64_t step =
		    copy_bytes(from, to, min_size(length - copied, INTERRUPTIBLE_STEP_BYTES));

		if (step < 0)
			return -1;
		copied += (uint64_t)step;
		if ((uint64_t)step < INTERRUPTIBLE_STEP_BYTES)
			return (int64_t)copied;
	}
	errno = ECANCELED;
	return -1;
}
