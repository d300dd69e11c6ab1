/* Which certificates the host wants trusted, and which the daemon has added and so may remove. */
#pragma once

#include "base/table.h"
#include "host/ca/pem.h"

/* The SHA-256 of a certificate's DER, in hexadecimal. */
#define CA_ID_LEN 64

struct ca_id {
	char digits[CA_ID_LEN + 1];
};

/* Each of these three is empty when zeroed. */
struct ca_ids {
	struct ca_id *items; /* in the order of adding */
	size_t count;
	struct table index;
};

struct ca_set {
	struct buf pem; /* one block for each id, in the same order */
	struct ca_ids ids;
};

struct ca_state {
	struct ca_set wanted;
	struct ca_ids owned;
};

/* False if the block is not a certificate. */
bool ca_id_of(const struct pem_block *, struct ca_id *);
/* False if the text is not in the form of an id. */
bool ca_id_parse(struct span, struct ca_id *);

bool ca_ids_have(const struct ca_ids *, const struct ca_id *);
bool ca_ids_are_same(const struct ca_ids *, const struct ca_ids *);
/* False if it was there already. */
bool ca_ids_add(struct ca_ids *, const struct ca_id *);
/* Adds every certificate of a PEM text, and passes over the rest. */
void ca_ids_add_text(struct ca_ids *, struct span text);
void ca_ids_free(struct ca_ids *);

/* One or more certificates, with any comments around them. Duplicates are dropped. */
int ca_set_parse(struct ca_set *, struct span text, struct error *);
void ca_set_free(struct ca_set *);

/* These can block. A missing file is an empty state. Free the state even after a failure. */
int ca_state_load(struct ca_state *, struct error *);
int ca_state_save(const struct ca_state *, struct error *);
void ca_state_free(struct ca_state *);
