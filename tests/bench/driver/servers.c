/* Plain servers, one connection at a time, which run until they are killed. */

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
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

/* Writes the request's body to a file, which it makes or empties. */
static void
store(struct reader *client, struct head head, const char *path)
{
	int file = (int)check(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), path);

	for (size_t left = (size_t)head.length; left > 0;) {
		struct bytes piece = reader_take(client, left);

		if (piece.length == 0)
			errx(1, "a body ended %zu bytes short", left);
		write_all(file, piece.data, piece.length);
		left -= piece.length;
	}
	close(file);
}

static void
sink(struct reader *client, struct head head, char **argv)
{
	store(client, head, argv[0]);
	write_all(client->fd, success, strlen(success));
}

/* On a kept connection, stores each body in a small file, or without a body sends that file. */
static void
small_file(struct reader *client, struct head head, char **argv)
{
	for (;; head = reader_head(client)) {
		struct stat status = {0};
		int file = head.length > 0 ? -1 : (int)check(open(argv[0], O_RDONLY), argv[0]);

		if (file < 0)
			store(client, head, argv[0]);
		else
			check(fstat(file, &status), argv[0]);
		size_t size = (size_t)status.st_size;
		size_t length = (size_t)snprintf(
		    buffer, sizeof buffer, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
		if (file >= 0) {
			length += (size_t)check(read(file, buffer + length, size), argv[0]);
			close(file);
		}
		write_all(client->fd, buffer, length);
		if (reader_take(client, 1).length == 0)
			return;
	}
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
run_file(char **argv)
{
	serve(EVERY_ADDRESS, argv, small_file);
}

void
run_source(char **argv)
{
	serve(LOOPBACK, argv, source);
}
