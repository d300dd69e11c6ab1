/* Plain servers, one connection at a time, which run until they are killed. */

#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

/* The daemon would forward a listener on loopback, and be slower for it. */
#define EVERY_ADDRESS "0.0.0.0"

typedef void handler(struct reader *client, struct head head, char **argv);

static const char success[] = "HTTP/1.1 200 OK\r\n\r\n";
static char buffer[BUFFER_SIZE / 3 * 4 + 4];

static void
serve(const char *address, char **argv, handler *handle)
{
	int listener = listen_on(address, number(argv[0]));

	for (;;) {
		struct reader *client = reader_new(accept_from(listener));

		handle(client, reader_head(client), argv + 1);
		reader_free(client);
	}
}

/* Sends a program's output, and a third as much again: what base64 would make of it, for free. */
static void
relay(struct reader *client, struct head head, char **argv)
{
	int ends[2];
	ssize_t got;
	pid_t pid;

	(void)head;
	check(pipe2(ends, O_CLOEXEC), "pipe");
	pid = spawn(argv, ends[1]);
	close(ends[1]);
	write_all(client->fd, success, strlen(success));
	while ((got = check(read(ends[0], buffer, BUFFER_SIZE), "read")) > 0)
		write_all(client->fd, buffer, ((size_t)got + 2) / 3 * 4);
	close(ends[0]);
	await_success(pid);
}

/* Writes the request's body to a new file. */
static void
sink(struct reader *client, struct head head, char **argv)
{
	int file =
	    (int)check(open(argv[0], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), argv[0]);

	for (size_t left = (size_t)head.length; left > 0;) {
		struct bytes piece = reader_take(client, left);

		if (piece.length == 0)
			errx(1, "a body ended %zu bytes short", left);
		write_all(file, piece.data, piece.length);
		left -= piece.length;
	}
	close(file);
	write_all(client->fd, success, strlen(success));
}

/* Answers a request for /N with N bytes. */
static void
source(struct reader *client, struct head head, char **argv)
{
	(void)argv;
	write_all(client->fd, success, strlen(success));
	for (size_t left = head.number; left > 0;) {
		size_t length = left < BUFFER_SIZE ? left : BUFFER_SIZE;

		write_all(client->fd, buffer, length);
		left -= length;
	}
}

void
run_relay(char **argv)
{
	serve(EVERY_ADDRESS, argv, relay);
}

void
run_sink(char **argv)
{
	serve(EVERY_ADDRESS, argv, sink);
}

void
run_source(char **argv)
{
	serve(LOOPBACK, argv, source);
}
