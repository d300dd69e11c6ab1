/*
 * Anyone can ask for a check, so checks share lookups: one runs, and all that arrive meanwhile
 * share the next. None may use a lookup that began before it arrived, which could bring the
 * document from before a resume.
 *
 * After a failed lookup the route is re-pinned and there is one more. A slow one is begun again,
 * once, if others wait for it: it may come from a snapshot, and never be answered.
 */
#include "host/mmds/token_check.h"

#include "base/log.h"
#include "host/mmds/mmds.h"

#define SLOW_LOOKUP_MS 100

static struct {
	struct list all; /* in the order of arrival, so those in the lookup come first */
	struct mmds_lookup lookup;
	struct timer patience;
	bool is_busy, may_begin_again;
} checks = {.all = LIST_INIT(checks.all)};

static void begin(void);

static void
look_up(mmds_lookup_fn *done)
{
	list_each (link, &checks.all)
		container_of(link, struct token_check, link)->is_in_lookup = true;
	mmds_lookup_start(&checks.lookup, done);
}

/* The hash is no secret, as anything in the guest can read it, so a plain comparison will do. */
static void
judge(const struct mmds_document *document)
{
	const char *hash = document != NULL ? document->token_hash : "";

	while (!list_is_empty(&checks.all)) {
		struct token_check *check = container_of(checks.all.next, struct token_check, link);

		if (!check->is_in_lookup) {
			begin();
			return;
		}
		list_shift(&checks.all);
		if (hash[0] == '\0')
			check->verdict = TOKEN_HAS_NO_HASH;
		else if (strcmp(hash, check->hash.digits) == 0)
			check->verdict = TOKEN_IS_VOUCHED_FOR;
		else
			check->verdict = TOKEN_DIFFERS;
		/* The first command can come before the poll that follows this /init. */
		if (check->verdict != TOKEN_DIFFERS && document != NULL &&
		    !mmds_document_is_empty(document))
			mmds_publish(document);
		check->done(check);
	}
	checks.is_busy = false;
}

static void
on_second_lookup(const struct mmds_document *document, const struct error *failure)
{
	if (document == NULL)
		log_failure(
		    LOG_LEVEL_WARN, "envd", "there is no hash to check the token by", failure);
	judge(document);
}

static void
on_repinned(void)
{
	look_up(on_second_lookup);
}

static void
on_first_lookup(const struct mmds_document *document, UNUSED const struct error *failure)
{
	checks.may_begin_again = false;
	timer_stop(&checks.patience);
	if (document != NULL)
		judge(document);
	else
		mmds_lookup_repin_route(on_repinned);
}

static void
begin(void)
{
	checks.is_busy = checks.may_begin_again = true;
	look_up(on_first_lookup);
}

static void
on_slow_lookup(UNUSED struct timer *timer)
{
	look_up(on_first_lookup);
}

void
token_check_start(struct token_check *check, struct span token, void (*done)(struct token_check *))
{
	*check = (struct token_check){.done = done};
	if (mmds_service.port == 0) {
		check->verdict = TOKEN_HAS_NO_HASH;
		done(check);
		return;
	}
	check->hash = token_hash_of(token);
	list_append(&checks.all, &check->link);
	if (!checks.is_busy) {
		begin();
	} else if (checks.may_begin_again) {
		checks.may_begin_again = false;
		timer_start(&checks.patience, SLOW_LOOKUP_MS, on_slow_lookup);
	}
}

bool
token_check_cancel(struct token_check *check)
{
	if (!list_is_linked(&check->link) || check->is_in_lookup)
		return false;
	list_remove(&check->link);
	return true;
}
