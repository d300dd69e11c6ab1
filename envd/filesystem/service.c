/*
 * Each call resolves its paths on the loop, does all its work in one trip to a worker, and is
 * answered back on the loop. A call that is canceled meanwhile still waits for its worker.
 */
#include "filesystem/service.h"

#include "base/mount_limit.h"
#include "base/worker.h"
#include "filesystem/entry_info.h"
#include "filesystem/watch/polling.h"
#include "filesystem/watch/watch_stream.h"
#include "fsutil/parents.h"
#include "fsutil/tree/move.h"
#include "fsutil/tree/remove.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/exit_hold.h"

struct job;
/* On a worker. It leaves the error alone unless it fails. */
typedef int perform_fn(struct job *, struct error *);

struct job {
	struct work work;
	perform_fn *perform;
	struct rpc_call *call;
	const struct user *user;
	struct entry_style style;
	char *path;
	char *source;   /* for Move, whose path is the destination */
	uint32_t depth; /* for ListDir */
	struct exit_hold hold;
	struct entry_info info;
	struct error error;
};

static int
perform_stat(struct job *job, struct error *error)
{
	if (entry_info_read(&job->info, AT_FDCWD, job->path, job->path, job->style) == 0)
		return 0;
	/* A path through a file is missing too, so that the SDKs' exists() is false. */
	return error_sys(error, errno == ENOTDIR ? ENOENT : errno, "cannot stat '%s'", job->path);
}

static int
perform_make_dir(struct job *job, struct error *error)
{
	if (parents_make_directory(job->path, job->user->uid, job->user->gid, error) != 0)
		return -1;
	return perform_stat(job, error);
}

static int
perform_move(struct job *job, struct error *error)
{
	if (mount_limit_enter(job->source, error) != 0 ||
	    move_path(job->source, job->path, job->user->uid, job->user->gid, error) != 0)
		return -1;
	return perform_stat(job, error);
}

static int
list_entry(void *context, struct walk *walk, const struct walk_entry *entry, struct error *error)
{
	struct job *job = context;

	if (entry->leaving)
		return 0;
	if (rpc_is_canceled(job->call))
		return error_set(
		    error, ERROR_CANCELED, "the listing of '%s' was canceled", job->path);
	while (entry_info_read(
		   &job->info, entry->directory, entry->name, entry->path, job->style) != 0) {
		if (walk_is_gone(errno))
			return 0;
		if (!walk_refresh(walk, errno))
			return error_sys(error, errno, "cannot stat '%s'", entry->path);
	}
	if (rpc_list_add(job->call, &job->info.message.base, error) != 0)
		return -1;
	if (S_ISDIR(job->info.entry.status.st_mode) && entry->depth < job->depth)
		return walk_enter(walk, error) < 0 ? -1 : 0;
	return 0;
}

static int
perform_list_dir(struct job *job, struct error *error)
{
	return walk_each(job->path, list_entry, job, error);
}

static int
perform_remove(struct job *job, struct error *error)
{
	return remove_tree(job->path, error);
}

static void
job_run(struct work *work)
{
	struct job *job = container_of(work, struct job, work);

	job->perform(job, &job->error);
}

static void
job_finish(struct work *work)
{
	struct job *job = container_of(work, struct job, work);
	/* The replies of MakeDir and Move have the same one field. */
	Filesystem__StatResponse response = FILESYSTEM__STAT_RESPONSE__INIT;

	response.entry = &job->info.message;
	if (job->error.code != ERROR_NONE)
		rpc_fail(job->call, &job->error);
	else if (job->perform == perform_list_dir)
		rpc_reply_list(job->call);
	else
		rpc_reply(job->call, job->perform == perform_remove ? NULL : &response.base);
	list_remove(&job->hold.link);
	entry_info_free(&job->info);
	free(job->path);
	free(job->source);
	free(job);
}

static struct job *
job_new(struct rpc_call *call, perform_fn *perform)
{
	struct job *job = xcalloc(1, sizeof *job);
	const struct caller *caller = rpc_caller(call);

	job->perform = perform;
	job->call = call;
	job->user = &caller->user;
	job->style = (struct entry_style){caller->accounts, rpc_acknowledge_legacy_client(call)};
	return job;
}

/* A job that has an error already is only answered. */
static void
job_start(struct job *job, const char *path)
{
	job->path = caller_resolve(rpc_caller(job->call), path, &job->error);
	if (job->error.code != ERROR_NONE)
		job_finish(&job->work);
	else
		work_submit_file(&job->work, job->path, &job->error, job_run, job_finish);
}

static void
serve_stat(struct rpc_call *call, const void *message)
{
	const Filesystem__StatRequest *request = message;

	job_start(job_new(call, perform_stat), request->path);
}

static void
serve_make_dir(struct rpc_call *call, const void *message)
{
	const Filesystem__MakeDirRequest *request = message;

	job_start(job_new(call, perform_make_dir), request->path);
}

static void
serve_move(struct rpc_call *call, const void *message)
{
	const Filesystem__MoveRequest *request = message;
	struct job *job = job_new(call, perform_move);

	exit_hold_take(&job->hold, NULL, &job->error);
	job->source = caller_resolve(rpc_caller(call), request->source, &job->error);
	job_start(job, request->destination);
}

static void
serve_list_dir(struct rpc_call *call, const void *message)
{
	const Filesystem__ListDirRequest *request = message;
	struct job *job = job_new(call, perform_list_dir);

	job->depth = request->depth;
	job_start(job, request->path);
}

static void
serve_remove(struct rpc_call *call, const void *message)
{
	const Filesystem__RemoveRequest *request = message;
	struct job *job = job_new(call, perform_remove);

	/* Elsewhere that means the home directory, but here it is surely a mistake. */
	if (request->path[0] == '\0')
		error_set(&job->error, ERROR_INVALID_ARGUMENT, "cannot remove an empty path");
	job_start(job, request->path);
}

static const struct rpc_method methods[] = {
    {"Stat", RPC_UNARY, .serve = serve_stat},
    {"MakeDir", RPC_UNARY, .serve = serve_make_dir},
    {"Move", RPC_UNARY, .serve = serve_move},
    {"ListDir", RPC_UNARY, .serve = serve_list_dir},
    {"Remove", RPC_UNARY, .serve = serve_remove},
    {"WatchDir", RPC_SERVER_STREAM, .serve = watch_stream_serve},
    {"CreateWatcher", RPC_UNARY, .serve = polling_serve_create},
    {"GetWatcherEvents", RPC_UNARY, .serve = polling_serve_poll},
    {"RemoveWatcher", RPC_UNARY, .serve = polling_serve_remove},
};

const struct rpc_service filesystem_service = {
    .descriptor = &filesystem__filesystem__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "filesystem",
};
