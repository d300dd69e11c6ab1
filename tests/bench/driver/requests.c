/* Clients that send a prepared request. */

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "driver.h"

#define PROBE_LIMIT 100000
#define PROBE_PAUSE_MS 1

/* One request of any size. Prints the time, and the length of the response's body. */
void
run_transfer(char **argv)
{
	struct reader *server = reader_new(dial(argv[0], number(argv[1])));
	double start = now();
	size_t length;

	for (char **path = argv + 2; *path != NULL; path++) {
		int file = (int)check(open(*path, O_RDONLY | O_CLOEXEC), *path);

		while (check(sendfile(server->fd, file, NULL, 1 << 30), "sendfile") > 0)
			continue;
		close(file);
	}
	length = reader_response(server, "");
	printf("%.9f %zu\n", now() - start, length);
	reader_free(server);
}

/* COUNT rounds of one request on each kept connection. Prints a round's median, and the total. */
void
run_repeat(char **argv)
{
	struct bytes request = read_file(argv[1]);
	const char *expected = argv[2];
	size_t count = number(argv[3]), width = number(argv[4]);
	struct reader **servers = allocate(width, sizeof(struct reader *));
	double *samples = allocate(count, sizeof *samples);
	double total = 0;

	for (size_t i = 0; i < width; i++)
		servers[i] = reader_new(dial(LOOPBACK, number(argv[0])));
	for (size_t round = 0; round < count; round++) {
		double start = now();

		for (size_t i = 0; i < width; i++)
			write_all(servers[i]->fd, request.data, request.length);
		for (size_t i = 0; i < width; i++)
			reader_response(servers[i], expected);
		samples[round] = now() - start;
		total += samples[round];
	}
	printf("%.9f %.9f\n", quantile(samples, count, 0.5), total);
}

/* A new connection for each request, left as soon as EXPECTED arrives. Prints the total time. */
void
run_reconnect(char **argv)
{
	struct bytes request = read_file(argv[2]);
	double start = now();

	for (size_t left = number(argv[4]); left > 0; left--) {
		struct reader *server = reader_new(dial(argv[0], number(argv[1])));

		write_all(server->fd, request.data, request.length);
		reader_await(server, argv[3]);
		reader_free(server);
	}
	printf("%.9f\n", now() - start);
}

/* Asks two servers in turn, on new connections, until stdin closes. Prints each one's p99. */
void
run_probe(char **argv)
{
	static double samples[2][PROBE_LIMIT];
	struct bytes request = read_file(argv[2]);
	struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
	size_t count = 0;
	bool stop = false;

	for (; !stop && count < PROBE_LIMIT; count++) {
		for (size_t which = 0; which < 2; which++) {
			double start = now();
			struct reader *server = reader_new(dial(LOOPBACK, number(argv[which])));

			write_all(server->fd, request.data, request.length);
			reader_response(server, "");
			samples[which][count] = now() - start;
			reader_free(server);
			stop = poll(&input, 1, PROBE_PAUSE_MS) != 0;
		}
	}
	printf("%.9f %.9f\n", quantile(samples[0], count, 0.99), quantile(samples[1], count, 0.99));
}
