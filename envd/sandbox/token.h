/* The sandbox's access token, kept in locked memory, and the signatures made with it. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* A SHA-512 in lower-case hexadecimal, as the metadata has it. */
struct token_hash {
	char digits[129];
};

struct token_hash token_hash_of(struct span);

/* An empty token clears the stored one. */
void token_set(struct span);
/* Stores a token of which only the hash is known. Signatures fail until someone brings it. */
void token_set_hash(const struct token_hash *);
/* Of the stored token, or empty. */
const struct token_hash *token_hash(void);
bool token_is_set(void);
/* In constant time. False while none is stored. A match completes a token that was only a hash. */
bool token_matches(struct span);

/* Whether requests need a credential: a token is stored or awaited. */
bool token_is_required(void);

/* What a signed /files URL states. Each part but the operation is NULL if absent. */
struct signed_url {
	const char *path, *operation, *username, *expiration, *signature;
};

/* Fails with unauthenticated unless the signature is right and has not expired. */
int token_check_signature(const struct signed_url *, struct error *);
