#include <check.h>

#include "host/ca/pem.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

/* The least that has a certificate's structure. */
static const char skeleton[] = "\x30\x16\x30\x0f\x02\x01\x01"
			       "\x30\x00\x30\x00\x30\x00\x30\x00\x30\x02\x05\x00"
			       "\x30\x00\x03\x01\x00";
static const struct span der = {skeleton, sizeof skeleton - 1};

START_TEST(finds_blocks_among_other_text)
{
	struct span rest =
	    span_of("# note\n" BEGIN "\ncut off\n" BEGIN "\r\nA: b\r\n\r\n aG\r\nk=\r\n" END
		    "\r\n-----BEGIN KEY-----\naGk=\n-----END KEY-----\n" BEGIN "\n");
	struct pem_block block;
	struct buf bytes = {0};

	ck_assert(pem_next(&rest, &block));
	ck_assert(span_is(block.before, "# note\n" BEGIN "\ncut off\n"));
	ck_assert(pem_decode_certificate(&block, &bytes));
	ck_assert_str_eq(buf_text(&bytes), "hi");

	ck_assert(pem_next(&rest, &block));
	ck_assert(span_is(block.text, "-----BEGIN KEY-----\naGk=\n-----END KEY-----"));
	ck_assert(!pem_decode_certificate(&block, &bytes));

	ck_assert(!pem_next(&rest, &block));
	ck_assert(span_is(rest, BEGIN "\n"));
	buf_free(&bytes);
}

START_TEST(wraps_at_64_columns)
{
	static const char zeros[49];
	struct buf text = {0};

	pem_add_certificate(&text, (struct span){zeros, sizeof zeros});
	ck_assert_str_eq(buf_text(&text),
	    BEGIN "\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\nAA==\n" END
		  "\n");
	buf_free(&text);
}

START_TEST(accepts_only_the_whole_certificate)
{
	for (size_t len = 0; len <= sizeof skeleton; len++)
		ck_assert(der_is_certificate((struct span){skeleton, len}) == (len == der.len));
}

static const struct {
	size_t at;
	char byte;
} damages[] = {{0, 0x31}, {1, (char)0x80}, {1, (char)0x81}, {1, (char)0x88}, {4, 0x04}, {9, 0x04},
    {18, 0x01}, {21, 0x04}};

START_TEST(refuses_damage)
{
	char damaged[sizeof skeleton - 1];

	memcpy(damaged, skeleton, sizeof damaged);
	damaged[damages[_i].at] = damages[_i].byte;
	ck_assert(!der_is_certificate((struct span){damaged, sizeof damaged}));
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("pem");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, finds_blocks_among_other_text);
	tcase_add_test(tests, wraps_at_64_columns);
	tcase_add_test(tests, accepts_only_the_whole_certificate);
	tcase_add_loop_test(tests, refuses_damage, 0, countof(damages));
	suite_add_tcase(suite, tests);
	return suite;
}
