/*
 * POST /files. The happy path: the headers are checked on the loop; each piece of the body is then
 * lent to a worker, which writes all the files in it while the next piece arrives; after the last,
 * the reply lists them.
 *
 * If a piece cannot be written, the body breaks off or the daemon shuts down, a worker takes back
 * the file that was in progress before the failure is answered.
 */
#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/worker.h"
#include "fsutil/write/exit_hold.h"
#include "transfer/transfer.h"
#include "transfer/upload_decoder.h"

struct upload {
	struct work work;
	struct http_request *request;
	struct exit_hold hold;
	struct upload_decoder *decoder;
	struct span piece;
	bool is_last, has_begun, has_ended;
	struct timer patience;
	struct error error;
};

static void
finish(struct upload *upload)
{
	upload_decoder_reply(upload->decoder, upload->request, &upload->error);
	timer_stop(&upload->patience);
	list_remove(&upload->hold.link);
	free(upload);
}

static void
run_end(struct work *work)
{
	struct upload *upload = container_of(work, struct upload, work);

	upload_decoder_end(upload->decoder);
	upload->has_ended = true;
}

static void
run_piece(struct work *work)
{
	struct upload *upload = container_of(work, struct upload, work);

	upload->has_begun = true;
	if (upload_decoder_add(upload->decoder, upload->piece, upload->is_last, &upload->error) !=
		0 ||
	    upload->is_last)
		run_end(work);
}

static void on_worked(struct work *);

/* Only the first piece can be refused: after that there is a file to finish or to take back. */
static void
submit(struct upload *upload, work_fn *run)
{
	work_submit_file(&upload->work, upload_decoder_path(upload->decoder),
	    upload->has_begun ? NULL : &upload->error, run, on_worked);
}

static void
on_worked(struct work *work)
{
	struct upload *upload = container_of(work, struct upload, work);
	bool has_failed = upload->error.code != ERROR_NONE;

	/* Work that a recall has cut short knows only that it was unwanted. */
	if (has_failed && work->is_unwanted)
		exit_hold_check(&upload->error);
	if (!upload->has_ended && !has_failed && exit_hold_check(&upload->error) == 0)
		http_read(upload->request);
	else if (!upload->has_ended && upload->has_begun)
		submit(upload, run_end);
	else
		finish(upload);
}

/* The read that was asked for may still be answered, and is then ignored. */
static void
on_recall(struct exit_hold *hold)
{
	struct upload *upload = container_of(hold, struct upload, hold);

	upload->work.is_unwanted = true;
	if (!upload->work.is_pending)
		on_worked(&upload->work);
}

/* A piece can last for ever, if it inflates without end or is for a pipe that nobody reads. */
static void
on_long_piece(struct timer *timer)
{
	struct upload *upload = container_of(timer, struct upload, patience);

	if (http_client_has_closed(upload->request))
		upload->work.is_unwanted = true;
	else if (upload->work.is_pending)
		timer_start(timer, UPLOAD_PIECE_MS, on_long_piece);
}

static void
on_body(void *context, struct span piece, bool last)
{
	struct upload *upload = context;

	if (upload->work.is_pending)
		return;
	upload->piece = piece;
	upload->is_last = last;
	submit(upload, run_piece);
	timer_start(&upload->patience, UPLOAD_PIECE_MS, on_long_piece);
}

static void
on_body_error(void *context, const struct error *error)
{
	struct upload *upload = context;

	if (upload->work.is_pending)
		return;
	/* A client that has only half-closed can still read that its body was cut short. */
	error_set(&upload->error, ERROR_INVALID_ARGUMENT, "%s", error->message);
	on_worked(&upload->work);
}

void
transfer_serve_upload(struct http_request *request)
{
	static const struct http_events events = {
	    .on_body = on_body, .on_body_error = on_body_error};
	struct upload *upload = xcalloc(1, sizeof *upload);

	upload->request = request;
	upload->decoder = upload_decoder_new(request, &upload->error);
	if (upload->error.code != ERROR_NONE ||
	    exit_hold_take(&upload->hold, on_recall, &upload->error) != 0) {
		finish(upload);
		return;
	}
	http_watch(request, &events, upload);
	http_read(request);
}
