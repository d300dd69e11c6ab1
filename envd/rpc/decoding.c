#include "rpc/decoding.h"

#include "base/budget.h"
#include "base/limits.h"

int
decoding_count_element(struct decoding *decoding)
{
	if (++decoding->elements <= RPC_MESSAGE_ELEMENTS)
		return 0;
	return error_set(decoding->error, ERROR_RESOURCE_EXHAUSTED,
	    "the message is over the limit of %d elements", RPC_MESSAGE_ELEMENTS);
}

void *
decoding_alloc(struct decoding *decoding, size_t size)
{
	if (size > decoding->paid) {
		size_t more = max_size(size - decoding->paid, BUDGET_EXEMPT_BYTES);

		if (!arena_charge(decoding->arena, more)) {
			error_set(decoding->error, ERROR_RESOURCE_EXHAUSTED,
			    "no memory for the message: all requests together are limited to %zu "
			    "bytes",
			    budget_total());
			return NULL;
		}
		decoding->paid += more;
	}
	decoding->paid -= size;
	return arena_alloc(decoding->arena, size);
}
