/* Latencies and their baselines. Unless it says otherwise, each prints the median of COUNT. */

#include <fcntl.h>
#include <pty.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

#define LOCAL_ECHO_PORT 8100
#define REDIAL_PAUSE_US 200

static void
print_median(double *samples, size_t count)
{
	printf("%.9f\n", quantile(samples, count, 0.5));
	free(samples);
}

static int
open_null(void)
{
	return (int)check(open("/dev/null", O_WRONLY | O_CLOEXEC), "/dev/null");
}

/* Sends the request in a file, and waits for the stream's first event. */
static struct reader *
open_stream(const char *port, const char *path)
{
	struct reader *stream = reader_new(dial(LOOPBACK, number(port)));
	struct bytes request = read_file(path);

	write_all(stream->fd, request.data, request.length);
	reader_await(stream, "\"start\"");
	free(request.data);
	return stream;
}

void
run_spawn(char **argv)
{
	size_t count = number(argv[0]);
	double *samples = allocate(count, sizeof *samples);
	int null = open_null();

	for (size_t i = 0; i < count; i++) {
		double start = now();

		await_success(spawn(argv + 1, null));
		samples[i] = now() - start;
	}
	print_median(samples, count);
}

/* From spawning a server to its first answer. */
void
run_startup(char **argv)
{
	size_t count = number(argv[0]);
	double *samples = allocate(count, sizeof *samples);
	struct bytes request = read_file(argv[2]);
	int null = open_null();

	for (size_t i = 0; i < count; i++) {
		double start = now();
		pid_t pid = spawn(argv + 3, null);
		struct reader *server;
		int fd;

		while ((fd = try_dial(LOOPBACK, number(argv[1]))) < 0)
			sched_yield();
		server = reader_new(fd);
		write_all(fd, request.data, request.length);
		reader_response(server, "");
		samples[i] = now() - start;
		/* A reset leaves no TIME_WAIT, which would cost a later dial a retransmission. */
		check(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
			  sizeof(struct linger)),
		    "SO_LINGER");
		reader_free(server);
		terminate(pid);
	}
	print_median(samples, count);
}

/* From sending a keystroke to receiving the terminal's echo. */
void
run_echo(char **argv)
{
	size_t count = number(argv[0]);
	double *samples = allocate(count, sizeof *samples);
	struct reader *output = open_stream(argv[1], argv[2]);
	struct reader *input = reader_new(dial(LOOPBACK, number(argv[1])));
	struct bytes keystroke = read_file(argv[3]);

	for (size_t i = 0; i < count; i++) {
		double start = now();

		write_all(input->fd, keystroke.data, keystroke.length);
		reader_await(output, "\"pty\"");
		samples[i] = now() - start;
		reader_response(input, "");
	}
	print_median(samples, count);
}

static void
bounce(int fd)
{
	char key = 'x';

	write_all(fd, &key, 1);
	check(read(fd, &key, 1), "read");
}

/* A round trip to another process over TCP, then a terminal's echo. */
void
run_local_echo(char **argv)
{
	size_t count = number(argv[0]);
	double *samples = allocate(count, sizeof *samples);
	int listener = listen_on("0.0.0.0", LOCAL_ECHO_PORT);
	int near = dial(LOOPBACK, LOCAL_ECHO_PORT);
	int far = accept_from(listener);
	pid_t pid = (pid_t)check(fork(), "fork");
	int master, slave;
	char key;

	if (pid == 0) {
		while (read(far, &key, 1) == 1)
			write_all(far, &key, 1);
		_exit(0);
	}
	check(openpty(&master, &slave, NULL, NULL, NULL), "openpty");
	for (size_t i = 0; i < count; i++) {
		double start = now();

		bounce(near);
		bounce(master);
		samples[i] = now() - start;
	}
	terminate(pid);
	print_median(samples, count);
}

/* From creating a file to reading its name. */
static void
time_events(struct reader *events, size_t count, const char *directory)
{
	double *samples = allocate(count, sizeof *samples);

	check(chdir(directory), directory);
	for (size_t i = 0; i < count; i++) {
		char name[32];
		double start;

		snprintf(name, sizeof name, "file-%zu-", i);
		start = now();
		check(mknod(name, S_IFREG | 0644, 0), name);
		reader_await(events, name);
		samples[i] = now() - start;
	}
	print_median(samples, count);
}

void
run_watch(char **argv)
{
	time_events(open_stream(argv[2], argv[3]), number(argv[0]), argv[1]);
}

void
run_inotifywait(char **argv)
{
	struct reader *events;
	int ends[2];
	pid_t pid;

	check(pipe2(ends, O_CLOEXEC), "pipe");
	pid = spawn((char *[]){"inotifywait", "-m", argv[1], NULL}, ends[1]);
	close(ends[1]);
	events = reader_new(ends[0]);
	reader_await(events, "Watches established");
	time_events(events, number(argv[0]), argv[1]);
	terminate(pid);
}

/* Listens on COUNT loopback ports. Prints the time until all are reached through ADDRESS. */
void
run_listen(char **argv)
{
	size_t count = number(argv[0]), first = number(argv[2]);
	int *listeners = allocate(count, sizeof *listeners);
	double start = now();

	for (size_t i = 0; i < count; i++)
		listeners[i] = listen_on(LOOPBACK, first + i);
	for (size_t i = 0; i < count; i++) {
		int fd;

		while ((fd = try_dial(argv[1], first + i)) < 0)
			usleep(REDIAL_PAUSE_US);
		close(accept_from(listeners[i]));
		close(fd);
	}
	printf("%.9f\n", now() - start);
	free(listeners);
}
