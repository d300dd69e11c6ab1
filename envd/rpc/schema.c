#include "rpc/schema.h"

#include "rpc/wire.h"

/* Fields of FileDescriptorProto. Each kind of definition has its own name in field 1 too. */
enum {
	FILE_NAME = 1,
	FILE_PACKAGE = 2,
	FILE_MESSAGE = 4,
	FILE_SERVICE = 6,
};

/* A FileDescriptorSet. */
static const unsigned char schema[] = {
#include "schema_bytes.h"
};

static struct span
first_field(struct span message, uint32_t number)
{
	for (struct wire_field field; wire_cut_field(&message, &field);) {
		if (field.number == number)
			return field.bytes;
	}
	return span_of("");
}

static bool
is_named(struct span file, const char *name)
{
	return span_is(first_field(file, FILE_NAME), name);
}

/* Steps past the name and its dot, if the symbol begins with that whole name. */
static bool
enter_scope(const char **symbol, struct span name)
{
	if (strncmp(*symbol, name.data, name.len) != 0 ||
	    ((*symbol)[name.len] != '.' && (*symbol)[name.len] != '\0'))
		return false;
	*symbol += name.len + ((*symbol)[name.len] == '.');
	return true;
}

static bool
defines(struct span file, const char *symbol)
{
	if (!enter_scope(&symbol, first_field(file, FILE_PACKAGE)))
		return false;
	for (struct wire_field field; wire_cut_field(&file, &field);) {
		if (field.number >= FILE_MESSAGE && field.number <= FILE_SERVICE &&
		    enter_scope(&symbol, first_field(field.bytes, FILE_NAME)))
			return true;
	}
	return false;
}

static struct span
find_file(bool (*matches)(struct span file, const char *), const char *wanted)
{
	struct span files = {(const char *)schema, sizeof schema};

	for (struct wire_field file; wire_cut_field(&files, &file);) {
		if (matches(file.bytes, wanted))
			return file.bytes;
	}
	return span_of("");
}

struct span
schema_file_named(const char *name)
{
	return find_file(is_named, name);
}

struct span
schema_file_defining(const char *symbol)
{
	return find_file(defines, symbol);
}
