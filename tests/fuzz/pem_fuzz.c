/* Certificates, as PEM and as DER. What is accepted must be accepted again once re-encoded. */
#include "fuzz.h"
#include "host/ca/ca_state.h"

static void
read_set(struct span text, bool is_valid)
{
	struct ca_set set = {0}, again = {0};
	struct error error;

	if (ca_set_parse(&set, text, &error) == 0)
		require(ca_set_parse(&again, buf_span(&set.pem), &error) == 0 &&
			ca_ids_are_same(&set.ids, &again.ids),
		    "a set survives being written");
	else
		require(!is_valid, "a certificate survives being written");
	ca_set_free(&set);
	ca_set_free(&again);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned unused;
	struct span input = split_input(data, size, &unused);
	struct buf pem = {0};

	read_set(input, false);
	if (der_is_certificate(input)) {
		pem_add_certificate(&pem, input);
		read_set(buf_span(&pem), true);
	}
	buf_free(&pem);
	return 0;
}
