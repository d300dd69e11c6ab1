/* Asks the metadata service whether the host has vouched for a token. For the loop only. */
#pragma once

#include "base/list.h"
#include "sandbox/token.h"

enum token_verdict {
	TOKEN_UNCHECKED,
	TOKEN_HAS_NO_HASH, /* no service, no document, an empty field, or two failed lookups */
	TOKEN_IS_VOUCHED_FOR,
	TOKEN_DIFFERS,
};

/* Goes inside its owner, and is ready when zeroed. */
struct token_check {
	struct list link;
	bool is_in_lookup;
	struct token_hash hash;
	enum token_verdict verdict;
	void (*done)(struct token_check *);
};

/* Calls done with the verdict set: at once if there is no service. */
void token_check_start(struct token_check *, struct span token, void (*done)(struct token_check *));
/* Withdraws a check whose lookup has not begun; done is then not called. */
bool token_check_cancel(struct token_check *);
