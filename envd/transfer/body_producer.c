/*
 * The happy path: a worker fills a block; the loop adds it to the output once there is room, and
 * asks for the next. The source is closed with its last block, and the response then finishes.
 *
 * If the client leaves, a worker closes the source. If the source fails, the response is aborted.
 */
#include "transfer/body_producer.h"

#include "base/alloc.h"
#include "base/gzip.h"
#include "base/log.h"
#include "base/worker.h"

struct feed {
	struct work work;
	struct http_request *request;
	bool is_working, is_abandoned;

	/* The worker's, while it is working. */
	struct feed_source *source; /* NULL once closed */
	bool is_compressed;
	struct gzip_writer *gzip;
	struct buf plain, block;
	struct error error;
};

static void
run_close(struct work *work)
{
	struct feed *feed = container_of(work, struct feed, work);

	feed->source->close(feed->source);
	feed->source = NULL;
}

static void
run_fill(struct work *work)
{
	struct feed *feed = container_of(work, struct feed, work);
	struct buf *plain = feed->is_compressed ? &feed->plain : &feed->block;

	plain->len = 0;
	int more = feed->source->fill(feed->source, plain, &feed->error);
	if (more >= 0 && feed->is_compressed) {
		if (feed->gzip == NULL)
			feed->gzip = gzip_writer_new();
		gzip_write(feed->gzip, buf_span(plain), more == 0, &feed->block);
	}
	if (more <= 0)
		run_close(work);
}

static void
end(struct feed *feed, void (*end_request)(struct http_request *))
{
	end_request(feed->request);
	gzip_writer_free(feed->gzip);
	buf_free(&feed->plain);
	buf_free(&feed->block);
	free(feed);
}

static void advance(void *context);

static void
on_worked(struct work *work)
{
	struct feed *feed = container_of(work, struct feed, work);

	feed->is_working = false;
	advance(feed);
}

static void
submit(struct feed *feed, work_fn *run)
{
	feed->is_working = true;
	work_submit(&feed->work, run, on_worked);
}

static void
advance(void *context)
{
	struct feed *feed = context;
	struct http_request *request = feed->request;

	if (feed->is_working)
		return;
	if (feed->error.code != ERROR_NONE) {
		log_failure(LOG_LEVEL_WARN, "envd", "A download was cut short", &feed->error);
		end(feed, http_abort);
	} else if (feed->is_abandoned) {
		end(feed, http_abort);
	} else if (feed->source == NULL) {
		http_output_buf(request, &feed->block);
		end(feed, http_finish);
	} else if (http_client_has_left(request)) {
		feed->is_abandoned = true;
		submit(feed, run_close);
	} else if (!http_is_congested(request)) {
		http_output_buf(request, &feed->block);
		submit(feed, run_fill);
	}
}

void
feed_start(
    struct http_request *request, int status, enum http_coding coding, struct feed_source *source)
{
	static const struct http_events events = {.on_drain = advance, .on_leave = advance};
	struct feed *feed = xmalloc(sizeof *feed);

	*feed = (struct feed){
	    .request = request, .source = source, .is_compressed = coding == HTTP_CODING_GZIP};
	if (feed->is_compressed)
		http_add_header(request, "Content-Encoding", "gzip");
	http_watch(request, &events, feed);
	http_start(request, status, HTTP_LENGTH_UNKNOWN);
	submit(feed, strcmp(http_method(request), "HEAD") == 0 ? run_close : run_fill);
}
