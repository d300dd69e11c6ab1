/*
 * The benchmark's clients and baselines. Each command does its own timing, prints its figures on
 * one line with times in seconds, and exits at the first surprise. main.c lists their arguments.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define LOOPBACK "127.0.0.1"
#define BUFFER_SIZE ((size_t)256 * 1024)

/* system.c */

struct bytes {
	char *data;
	size_t length;
};

/* Returns result, unless that is negative: then it reports errno and exits. */
ssize_t check(ssize_t result, const char *what);
void *allocate(size_t count, size_t size);
size_t number(const char *text);
double now(void);
/* Sorts the samples. */
double quantile(double *samples, size_t count, double fraction);
struct bytes read_file(const char *path);
void write_all(int fd, const void *data, size_t length);
/* The child's stdout and stderr are output. */
pid_t spawn(char **argv, int output);
void await_success(pid_t pid);
void terminate(pid_t pid);
int listen_on(const char *address, size_t port);
int accept_from(int listener);
/* Returns -1 if nothing listens there. */
int try_dial(const char *address, size_t port);
int dial(const char *address, size_t port);

/* reader.c: buffered input from a socket or a pipe, and just enough HTTP. */

struct reader {
	int fd;
	size_t start, end;
	char data[BUFFER_SIZE];
};

struct head {
	size_t number;  /* A response's status, or the N of a request for /N. */
	ssize_t length; /* -1 if there is no Content-Length. */
	bool chunked;
};

struct reader *reader_new(int fd);
/* Closes the descriptor. */
void reader_free(struct reader *reader);
/* Consumes up to limit bytes. The result is empty at the end, and lasts until the next call. */
struct bytes reader_take(struct reader *reader, size_t limit);
/* Consumes up to the end of text, and returns what came before it. */
struct bytes reader_await(struct reader *reader, const char *text);
struct head reader_head(struct reader *reader);
/* Reads a successful response whose body has expected near its start, and returns its length. */
size_t reader_response(struct reader *reader, const char *expected);

/* requests.c */
void run_transfer(char **argv);
void run_repeat(char **argv);
void run_reconnect(char **argv);
void run_probe(char **argv);

/* latency.c */
void run_spawn(char **argv);
void run_startup(char **argv);
void run_echo(char **argv);
void run_local_echo(char **argv);
void run_watch(char **argv);
void run_inotifywait(char **argv);
void run_listen(char **argv);

/* servers.c */
void run_relay(char **argv);
void run_sink(char **argv);
void run_file(char **argv);
void run_source(char **argv);
