#include "sandbox/token.h"

#include <sha2.h>
#include <sys/mman.h>
#include <time.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "sandbox/init_state.h"

#define SIGNATURE_PREFIX "v1_"
/* A SHA-256 digest in base64, without its one padding character. */
#define SIGNATURE_LETTERS 43

struct init_state init_state;

static struct span token;
static struct token_hash stored_hash;

struct token_hash
token_hash_of(struct span value)
{
	struct token_hash hash;
	SHA2_CTX state;

	SHA512Init(&state);
	SHA512Update(&state, (const uint8_t *)value.data, value.len);
	SHA512End(&state, hash.digits);
	explicit_bzero(&state, sizeof state);
	return hash;
}

void
token_set(struct span value)
{
	if (token.len > 0) {
		explicit_bzero((char *)token.data, token.len);
		munmap((char *)token.data, token.len);
		token = (struct span){0};
	}
	stored_hash.digits[0] = '\0';
	if (value.len == 0)
		return;

	char *pages =
	    mmap(NULL, value.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		fatal("out of memory");
	/* Out of swap, core dumps and forked children, as far as the limits allow. */
	mlock(pages, value.len);
	madvise(pages, value.len, MADV_DONTDUMP);
	madvise(pages, value.len, MADV_WIPEONFORK);
	memcpy(pages, value.data, value.len);
	token = (struct span){pages, value.len};
	stored_hash = token_hash_of(token);
}

void
token_set_hash(const struct token_hash *hash)
{
	token_set(span_of(""));
	stored_hash = *hash;
}

const struct token_hash *
token_hash(void)
{
	return &stored_hash;
}

bool
token_is_set(void)
{
	return stored_hash.digits[0] != '\0';
}

/* The time taken depends on the length of the guess alone. The secret is not empty. */
static bool
is_same_secret(struct span secret, struct span guess)
{
	volatile size_t difference = secret.len ^ guess.len;

	for (size_t i = 0; i < guess.len; i++)
		difference |= (unsigned char)(guess.data[i] ^ secret.data[i < secret.len ? i : 0]);
	return difference == 0;
}

bool
token_matches(struct span guess)
{
	if (token.len > 0)
		return is_same_secret(token, guess);
	if (!token_is_set() || guess.len == 0)
		return false;

	struct token_hash hash = token_hash_of(guess);
	if (!is_same_secret(span_of(stored_hash.digits), span_of(hash.digits)))
		return false;
	token_set(guess);
	return true;
}

bool
token_is_required(void)
{
	/* After an upgrade the token is unknown, so everyone is refused until /init has spoken. */
	return token_is_set() || (init_state.upgrade_outcome != NULL && !init_state.is_initialised);
}

static bool
signature_matches(const struct signed_url *url)
{
	const struct span parts[] = {span_of(url->path), span_of(url->operation),
	    span_of(url->username), token, span_of(url->expiration)};
	size_t count = countof(parts) - (url->expiration == NULL);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	char expected[sizeof SIGNATURE_PREFIX + SIGNATURE_LETTERS] = SIGNATURE_PREFIX;
	SHA2_CTX hash;

	SHA256Init(&hash);
	for (size_t i = 0; i < count; i++) {
		SHA256Update(&hash, (const uint8_t *)":", i > 0);
		SHA256Update(&hash, (const uint8_t *)parts[i].data, parts[i].len);
	}
	SHA256Final(digest, &hash);
	explicit_bzero(&hash, sizeof hash);
	base64_encode(expected + strlen(SIGNATURE_PREFIX), digest, sizeof digest);

	/* A '+' that was left unescaped in the URL has arrived as a space. */
	char *given = xstrdup(url->signature);
	for (char *space = given; (space = strchr(space, ' ')) != NULL;)
		*space = '+';
	bool matches = is_same_secret((struct span){expected, sizeof expected - 1}, span_of(given));
	free(given);
	return matches;
}

int
token_check_signature(const struct signed_url *url, struct error *error)
{
	int64_t expiry = INT64_MAX;

	if (url->signature == NULL)
		return error_set(error, ERROR_UNAUTHENTICATED,
		    "this sandbox needs an X-Access-Token header or a signature");
	if (token.len == 0 && token_is_set())
		return error_set(error, ERROR_UNAUTHENTICATED,
		    "the daemon has restarted, and cannot check a signature until some request "
		    "has brought the access token");
	if (token.len == 0 || !signature_matches(url) ||
	    (url->expiration != NULL && !span_to_i64(span_of(url->expiration), &expiry)))
		return error_set(error, ERROR_UNAUTHENTICATED, "invalid signature");
	if (expiry < time(NULL))
		return error_set(error, ERROR_UNAUTHENTICATED, "signature is already expired");
	return 0;
}
