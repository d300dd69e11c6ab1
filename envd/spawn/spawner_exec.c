/*
 * The upgrade's exec. The descriptors go over to the spawner a few at a time and are put at their
 * numbers in its table, which is the one that the new image gets. A failure takes them out again.
 */
#include <fcntl.h>
#include <signal.h>

#include "spawn/spawner.h"

struct replacement {
	struct spawner_job job;
	const struct new_image *image;
	size_t placed;
};

static void
place(struct spawner_job *job, const int *descriptors)
{
	struct replacement *replacement = container_of(job, struct replacement, job);
	const struct new_image *image = replacement->image;
	size_t count =
	    min_size(SPAWNER_JOB_DESCRIPTORS, image->descriptor_count - replacement->placed);

	for (size_t i = 0; i < count && job->errnum == 0; i++) {
		int number = image->descriptors[replacement->placed].number;

		if (fcntl(number, F_GETFD) >= 0)
			job->errnum = EBUSY;
		else if (dup2(descriptors[i], number) < 0)
			job->errnum = errno;
		else
			replacement->placed++;
	}
}

static void
take_back(struct spawner_job *job, UNUSED const int *descriptors)
{
	struct replacement *replacement = container_of(job, struct replacement, job);

	while (replacement->placed > 0)
		close(replacement->image->descriptors[--replacement->placed].number);
}

static void
execute(struct spawner_job *job, UNUSED const int *descriptors)
{
	const struct new_image *image = container_of(job, struct replacement, job)->image;
	const struct sigaction by_default = {.sa_handler = SIG_DFL};
	struct sigaction actions[NSIG] = {0};
	struct rlimit raised;
	sigset_t none, blocked;

	sigemptyset(&none);
	for (int number = 1; number < NSIG; number++)
		sigaction(number, &by_default, &actions[number]);
	pthread_sigmask(SIG_SETMASK, &none, &blocked);
	getrlimit(RLIMIT_NOFILE, &raised);
	setrlimit(RLIMIT_NOFILE, spawner_file_limit());

	execve(image->path, image->argv, environ);
	job->errnum = errno;

	setrlimit(RLIMIT_NOFILE, &raised);
	pthread_sigmask(SIG_SETMASK, &blocked, NULL);
	for (int number = 1; number < NSIG; number++)
		sigaction(number, &actions[number], NULL);
}

/* Runs one step, and lends it the next count of the image's descriptors, or as many as fit. */
static int
run_step(
    struct replacement *replacement, void (*step)(struct spawner_job *, const int *), size_t count)
{
	for (size_t i = 0; i < SPAWNER_JOB_DESCRIPTORS; i++) {
		replacement->job.descriptors[i] =
		    i < count ? replacement->image->descriptors[replacement->placed + i].fd : -1;
	}
	replacement->job.run = step;
	return spawner_call(&replacement->job);
}

int
spawner_exec(const struct new_image *image, struct error *error)
{
	struct replacement replacement = {.image = image};
	int errnum = 0;

	while (errnum == 0 && replacement.placed < image->descriptor_count)
		errnum =
		    run_step(&replacement, place, image->descriptor_count - replacement.placed);
	if (errnum != 0)
		error_sys(error, errnum, "cannot hand over a descriptor as number %d",
		    image->descriptors[replacement.placed].number);
	else
		error_sys(
		    error, run_step(&replacement, execute, 0), "cannot execute '%s'", image->path);
	run_step(&replacement, take_back, 0);
	return -1;
}
