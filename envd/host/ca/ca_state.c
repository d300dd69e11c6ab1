#include "host/ca/ca_state.h"

#include <sha2.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "sandbox/run_directory.h"

bool
ca_id_of(const struct pem_block *block, struct ca_id *id)
{
	struct buf der = {0};
	bool is_certificate = pem_decode_certificate(block, &der);

	SHA256Data((const uint8_t *)buf_span(&der).data, der.len, id->digits);
	buf_free(&der);
	return is_certificate;
}

bool
ca_id_parse(struct span text, struct ca_id *id)
{
	*id = (struct ca_id){0};
	if (text.len != CA_ID_LEN)
		return false;
	memcpy(id->digits, text.data, CA_ID_LEN);
	return strspn(id->digits, "0123456789abcdef") == CA_ID_LEN;
}

bool
ca_ids_have(const struct ca_ids *ids, const struct ca_id *id)
{
	return table_get(&ids->index, id->digits, CA_ID_LEN) != NULL;
}

bool
ca_ids_are_same(const struct ca_ids *a, const struct ca_ids *b)
{
	for (size_t i = 0; i < a->count; i++) {
		if (!ca_ids_have(b, &a->items[i]))
			return false;
	}
	return a->count == b->count;
}

bool
ca_ids_add(struct ca_ids *ids, const struct ca_id *id)
{
	if (table_put(&ids->index, id->digits, CA_ID_LEN, ids) != NULL)
		return false;
	ids->items = xgrowarray(ids->items, ids->count, sizeof *id);
	ids->items[ids->count++] = *id;
	return true;
}

void
ca_ids_add_text(struct ca_ids *ids, struct span text)
{
	struct pem_block block;
	struct ca_id id;

	while (pem_next(&text, &block)) {
		if (ca_id_of(&block, &id))
			ca_ids_add(ids, &id);
	}
}

void
ca_ids_free(struct ca_ids *ids)
{
	free(ids->items);
	table_free(&ids->index, NULL);
	*ids = (struct ca_ids){0};
}

static bool
add_certificate(struct ca_set *set, const struct pem_block *block)
{
	struct buf der = {0};
	struct ca_id id;
	bool is_valid = pem_decode_certificate(block, &der) && der_is_certificate(buf_span(&der));

	SHA256Data((const uint8_t *)buf_span(&der).data, der.len, id.digits);
	if (is_valid && ca_ids_add(&set->ids, &id))
		pem_add_certificate(&set->pem, buf_span(&der));
	buf_free(&der);
	return is_valid;
}

int
ca_set_parse(struct ca_set *set, struct span text, struct error *error)
{
	struct pem_block block;
	size_t count = 0;

	while (pem_next(&text, &block)) {
		count++;
		if (pem_has_fragment(block.before))
			return error_set(
			    error, ERROR_INVALID_ARGUMENT, "PEM block %zu is incomplete", count);
		if (!add_certificate(set, &block))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "PEM block %zu is not an X.509 certificate", count);
	}
	if (count == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "there is no whole PEM block");
	if (pem_has_fragment(text))
		return error_set(
		    error, ERROR_INVALID_ARGUMENT, "PEM block %zu is incomplete", count + 1);
	return 0;
}

void
ca_set_free(struct ca_set *set)
{
	buf_free(&set->pem);
	ca_ids_free(&set->ids);
}

static void
read_owned(struct ca_ids *owned, struct json_reader *json)
{
	json_enter_array(json);
	while (json_next_element(json)) {
		struct ca_id id;

		if (ca_id_parse(span_of(json_read_string(json)), &id))
			ca_ids_add(owned, &id);
		else
			json_fail(json, "expected a certificate's id");
	}
}

static int
parse_state(struct ca_state *state, struct buf *text, struct error *error)
{
	const char *wanted = NULL;
	struct json_reader json;

	json_reader_init(&json, text->data, text->len, error);
	json_enter_object(&json);
	for (const char *key; (key = json_next_member(&json)) != NULL;) {
		if (strcmp(key, "desiredPEM") == 0)
			wanted = json_read_string(&json);
		else if (strcmp(key, "owned") == 0 && json_peek(&json) != JSON_NULL)
			read_owned(&state->owned, &json);
		else
			json_skip(&json);
	}
	return json_finish(&json) != 0 ? -1 : ca_set_parse(&state->wanted, span_of(wanted), error);
}

int
ca_state_load(struct ca_state *state, struct error *error)
{
	struct buf text = {.max = INIT_FILE_BYTES};
	int result = file_read(RUN_CA_STATE_PATH, &text, error);

	if (result != 0 && error->code == ERROR_NOT_FOUND)
		result = 0;
	else if (result == 0 && parse_state(state, &text, error) != 0)
		result = error_set(error, ERROR_DATA_LOSS, "'%s' is damaged: %s", RUN_CA_STATE_PATH,
		    error->message);
	buf_free(&text);
	return result;
}

int
ca_state_save(const struct ca_state *state, struct error *error)
{
	struct buf text = {0};
	struct json_writer json = {.out = &text};

	json_begin_object(&json, NULL);
	json_put_span(&json, "desiredPEM", buf_span(&state->wanted.pem));
	json_begin_array(&json, "owned");
	for (size_t i = 0; i < state->owned.count; i++)
		json_put_string(&json, NULL, state->owned.items[i].digits);
	json_end_array(&json);
	json_end_object(&json);

	int result = run_directory_write(RUN_CA_STATE_PATH, buf_span(&text), 0600, error);
	buf_free(&text);
	return result;
}

void
ca_state_free(struct ca_state *state)
{
	ca_set_free(&state->wanted);
	ca_ids_free(&state->owned);
}
