/* Certificates as PEM text and as DER. No signature, name or date is looked at. */
#pragma once

#include "base/buf.h"

struct pem_block {
	struct span before; /* what was passed over to reach the block */
	struct span text;   /* from BEGIN to the end of the END line, without its line break */
	struct span label, body;
};

/* Steps past the next whole block. False, with rest unchanged, if there is none. */
bool pem_next(struct span *rest, struct pem_block *);
/* Whether text between whole blocks holds a part of another, rather than just comments. */
bool pem_has_fragment(struct span text);
/* Replaces the buffer's contents with the DER of a CERTIFICATE block. False for anything else. */
bool pem_decode_certificate(const struct pem_block *, struct buf *der);
void pem_add_certificate(struct buf *, struct span der);

/* Whether the bytes are well-formed DER with the structure of an X.509 certificate. */
bool der_is_certificate(struct span);
