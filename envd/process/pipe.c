#include "process/pipe.h"

#include <poll.h>

#include "base/file.h"
#include "base/worker.h"

bool
pipe_is_deserted(int fd)
{
	struct pollfd probe = {.fd = fd};

	return poll(&probe, 1, 0) > 0;
}

void
pipe_close(int *fd)
{
	if (*fd < 0 || pipe_is_deserted(*fd))
		fd_close(fd);
	else
		worker_close_in(WORK_LANE_PIPES, *fd);
	*fd = -1;
}
