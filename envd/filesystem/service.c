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

struct job_kind {
	int (*perform)(struct job *, struct error *); /* on a worker */
	void (*reply)(struct job *);
};

struct job {
	struct work work;
	const struct job_kind *kind;
	struct rpc_call *call;
	const struct user *user;
	struct entry_style style;
	char *path;
	char *source;   /* for Move, whose path is the destination */
	uint32_t depth; /* for ListDir */
	struct exit_hold hold;
	struct entry_info info;
	int result;
	struct error error;
};

static void
job_run(struct work *work)
{
	struct job *job = container_of(work, struct job, work);

	if (job->source == NULL || mount_limit_enter(job->source, &job->error) == 0)
		job->result = job->kind->perform(job, &job->error);
}

static void
job_finish(struct work *work)
{
	struct job *job = container_of(work, struct job, work);

	if (job->result != 0)
		rpc_fail(job->call, &job->error);
	else
		job->kind->reply(job);
	list_remove(&job->hold.link);
	entry_info_free(&job->info);
	free(job->path);
	free(job->source);
	free(job);
}

static struct job *
job_new(struct rpc_call *call, const struct job_kind *kind)
{
	struct job *job = xcalloc(1, sizeof *job);
	const struct caller *caller = rpc_caller(call);

	job->kind = kind;
	job->call = call;
	job->user = &caller->user;
	job->style = (struct entry_style){caller->accounts, rpc_acknowledge_legacy_client(call)};
	return job;
}

static char *
job_resolve(struct job *job, const char *path)
{
	char *resolved = caller_resolve(rpc_caller(job->call), path, &job->error);

	if (resolved == NULL)
		job->result = -1;
	return resolved;
}

static void
job_start(struct job *job, const char *path)
{
	job->path = job_resolve(job, path);
	bool has_failed = job->result != 0;
	job->result = -1; /* until it has been performed */
	if (has_failed)
		job_finish(&job->work);
	else
		work_submit_file(&job->work, job->path, &job->error, job_run, job_finish);
}

static int
perform_stat(struct job *job, struct error *error)
{
	if (entry_info_read(&job->info, AT_FDCWD, job->path, job->path, job->style) == 0)
		return 0;
	/* A path through a file is missing too, so that the SDKs' exists() is false. */
	return error_sys(error, errno == ENOTDIR ? ENOENT : errno, "cannot stat '%s'", job->path);
}

static void
reply_stat(struct job *job)
{
	Filesystem__StatResponse response = FILESYSTEM__STAT_RESPONSE__INIT;

	response.entry = &job->info.message;
	rpc_reply(job->call, &response.base);
}

static void
serve_stat(struct rpc_call *call, const void *message)
{
	static const struct job_kind kind = {perform_stat, reply_stat};
	const Filesystem__StatRequest *request = message;

	job_start(job_new(call, &kind), request->path);
}

static int
perform_make_dir(struct job *job, struct error *error)
{
	if (parents_make_directory(job->path, job->user->uid, job->user->gid, error) != 0)
		return -1;
	return perform_stat(job, error);
}

static void
reply_make_dir(struct job *job)
{
	Filesystem__MakeDirResponse response = FILESYSTEM__MAKE_DIR_RESPONSE__INIT;

	response.entry = &job->info.message;
	rpc_reply(job->call, &response.base);
}

static void
serve_make_dir(struct rpc_call *call, const void *message)
{
	static const struct job_kind kind = {perform_make_dir, reply_make_dir};
	const Filesystem__MakeDirRequest *request = message;

	job_start(job_new(call, &kind), request->path);
}

static int
perform_move(struct job *job, struct error *error)
{
	if (move_path(job->source, job->path, job->user->uid, job->user->gid, error) != 0)
		return -1;
	return perform_stat(job, error);
}

static void
reply_move(struct job *job)
{
	Filesystem__MoveResponse response = FILESYSTEM__MOVE_RESPONSE__INIT;

	response.entry = &job->info.message;
	rpc_reply(job->call, &response.base);
}

static void
serve_move(struct rpc_call *call, const void *message)
{
	static const struct job_kind kind = {perform_move, reply_move};
	const Filesystem__MoveRequest *request = message;
	struct job *job = job_new(call, &kind);

	job->result = exit_hold_take(&job->hold, NULL, &job->error);
	job->source = job_resolve(job, request->source);
	job_start(job, request->destination);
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

static void
reply_list_dir(struct job *job)
{
	rpc_reply_list(job->call);
}

static void
serve_list_dir(struct rpc_call *call, const void *message)
{
	static const struct job_kind kind = {perform_list_dir, reply_list_dir};
	const Filesystem__ListDirRequest *request = message;
	struct job *job = job_new(call, &kind);

	job->depth = request->depth;
	job_start(job, request->path);
}

static int
perform_remove(struct job *job, struct error *error)
{
	return remove_tree(job->path, error);
}

static void
reply_remove(struct job *job)
{
	rpc_reply(job->call, NULL);
}

static void
serve_remove(struct rpc_call *call, const void *message)
{
	static const struct job_kind kind = {perform_remove, reply_remove};
	const Filesystem__RemoveRequest *request = message;
	struct job *job = job_new(call, &kind);

	/* Elsewhere that means the home directory, but here it is surely a mistake. */
	if (request->path[0] == '\0')
		job->result =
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
