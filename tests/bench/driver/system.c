#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

ssize_t
check(ssize_t result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

void *
allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (memory == NULL)
		err(1, "calloc");
	return memory;
}

size_t
number(const char *text)
{
	return strtoul(text, NULL, 10);
}

double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int
compare_samples(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double
quantile(double *samples, size_t count, double fraction)
{
	qsort(samples, count, sizeof *samples, compare_samples);
	return samples[(size_t)((double)count * fraction)];
}

struct bytes
read_file(const char *path)
{
	int fd = (int)check(open(path, O_RDONLY | O_CLOEXEC), path);
	struct bytes file = {.length = (size_t)check(lseek(fd, 0, SEEK_END), path)};

	file.data = allocate(file.length, 1);
	check(pread(fd, file.data, file.length, 0), path);
	close(fd);
	return file;
}

void
write_all(int fd, const void *data, size_t length)
{
	for (size_t done = 0; done < length;)
		done += (size_t)check(write(fd, (const char *)data + done, length - done), "write");
}

pid_t
spawn(char **argv, int output)
{
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	errno = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
	if (errno != 0)
		err(1, "%s", argv[0]);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

void
await_success(pid_t pid)
{
	int status;

	check(waitpid(pid, &status, 0), "waitpid");
	if (status != 0)
		errx(1, "a child ended with wait status %d", status);
}

void
terminate(pid_t pid)
{
	check(kill(pid, SIGKILL), "kill");
	check(waitpid(pid, NULL, 0), "waitpid");
}

static int
new_socket(const char *address, size_t port, struct sockaddr_in *endpoint)
{
	int fd = (int)check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
	int on = 1;

	*endpoint = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
	if (inet_pton(AF_INET, address, &endpoint->sin_addr) != 1)
		errx(1, "'%s' is not an IPv4 address", address);
	check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
	return fd;
}

int
listen_on(const char *address, size_t port)
{
	struct sockaddr_in endpoint;
	int fd = new_socket(address, port, &endpoint);
	int on = 1;

	check(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "SO_REUSEADDR");
	check(bind(fd, (struct sockaddr *)&endpoint, sizeof endpoint), "bind");
	check(listen(fd, SOMAXCONN), "listen");
	return fd;
}

int
accept_from(int listener)
{
	return (int)check(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");
}

int
try_dial(const char *address, size_t port)
{
	struct sockaddr_in endpoint;
	int fd = new_socket(address, port, &endpoint);

	if (connect(fd, (struct sockaddr *)&endpoint, sizeof endpoint) == 0)
		return fd;
	if (errno != ECONNREFUSED)
		err(1, "connect to %s:%zu", address, port);
	close(fd);
	return -1;
}

int
dial(const char *address, size_t port)
{
	int fd = try_dial(address, port);

	if (fd < 0)
		errx(1, "nothing listens on %s:%zu", address, port);
	return fd;
}
