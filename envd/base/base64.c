#include "base/base64.h"

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t
base64_encode_scalar(char *out, const void *data, size_t len)
{
	const uint8_t *in = data;

	for (size_t i = 0; i < len; i += 3, out += 4) {
		size_t left = len - i;
		uint32_t bits = (uint32_t)in[i] << 16 | (left > 1 ? (uint32_t)in[i + 1] << 8 : 0) |
		    (left > 2 ? in[i + 2] : 0);

		out[0] = alphabet[bits >> 18];
		out[1] = alphabet[bits >> 12 & 63];
		out[2] = (char)(left > 1 ? alphabet[bits >> 6 & 63] : '=');
		out[3] = (char)(left > 2 ? alphabet[bits & 63] : '=');
	}
	return base64_encoded_size(len);
}

#if defined(__x86_64__)

/* Muła and Lemire's method, 24 bytes at a time. Returns how many bytes it encoded. */
__attribute__((target("avx2"))) static size_t
encode_vectors(char *out, const uint8_t *in, size_t len)
{
	const __m256i spread = _mm256_broadcastsi128_si256(
	    _mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
	const char digit = '0' - 52;
	const __m256i offsets = _mm256_broadcastsi128_si256(_mm_setr_epi8('a' - 26, digit, digit,
	    digit, digit, digit, digit, digit, digit, digit, digit, '+' - 62, '/' - 63, 'A', 0, 0));
	size_t done = 0;

	/* The second load reads four bytes beyond the 24. */
	for (; len - done >= 28; done += 24, out += 32) {
		__m256i bytes = _mm256_shuffle_epi8(
		    _mm256_loadu2_m128i((const void *)(in + done + 12), (const void *)(in + done)),
		    spread);

		/* Multiplying shifts each group of six bits into a byte of its own. */
		__m256i even =
		    _mm256_mulhi_epu16(_mm256_and_si256(bytes, _mm256_set1_epi32(0x0fc0fc00)),
			_mm256_set1_epi32(0x04000040));
		__m256i odd =
		    _mm256_mullo_epi16(_mm256_and_si256(bytes, _mm256_set1_epi32(0x003f03f0)),
			_mm256_set1_epi32(0x01000010));
		__m256i values = _mm256_or_si256(even, odd);

		/* Index the offsets: 13 for A to Z, 0 for a to z, 1 to 12 for the rest. */
		__m256i capital = _mm256_cmpgt_epi8(_mm256_set1_epi8(26), values);
		__m256i range = _mm256_or_si256(_mm256_subs_epu8(values, _mm256_set1_epi8(51)),
		    _mm256_and_si256(capital, _mm256_set1_epi8(13)));
		_mm256_storeu_si256(
		    (void *)out, _mm256_add_epi8(values, _mm256_shuffle_epi8(offsets, range)));
	}
	return done;
}

#elif defined(__aarch64__)

/* 48 bytes at a time. Returns how many bytes it encoded. */
static size_t
encode_vectors(char *out, const uint8_t *in, size_t len)
{
	const uint8x16x4_t letters = vld1q_u8_x4((const uint8_t *)alphabet);
	const uint8x16_t six_bits = vdupq_n_u8(63);
	size_t done = 0;

	for (; len - done >= 48; done += 48, out += 64) {
		uint8x16x3_t bytes = vld3q_u8(in + done);
		uint8x16x4_t values = {{
		    vshrq_n_u8(bytes.val[0], 2),
		    vsliq_n_u8(vshrq_n_u8(bytes.val[1], 4), bytes.val[0], 4),
		    vsliq_n_u8(vshrq_n_u8(bytes.val[2], 6), bytes.val[1], 2),
		    bytes.val[2],
		}};

		for (int i = 0; i < 4; i++)
			values.val[i] = vqtbl4q_u8(letters, vandq_u8(values.val[i], six_bits));
		vst4q_u8((uint8_t *)out, values);
	}
	return done;
}

#else
#error "envd is built for x86-64 and arm64"
#endif

size_t
base64_encode(char *out, const void *data, size_t len)
{
	size_t done = cpu_has_vectors() ? encode_vectors(out, data, len) : 0;

	if (done < len)
		base64_encode_scalar(out + done / 3 * 4, (const char *)data + done, len - done);
	return base64_encoded_size(len);
}

void
base64_add(struct buf *buf, const void *data, size_t len)
{
	char *space = buf_reserve(buf, base64_encoded_size(len));

	if (space != NULL)
		buf->len += base64_encode(space, data, len);
}

/* One more than each letter's value, so that 0 marks a byte outside both alphabets. */
#define RUN_OF_2(letter, value) [letter] = (value) + 1, [(letter) + 1] = (value) + 2
#define RUN_OF_10(letter, value) \
	RUN_OF_2(letter, value), RUN_OF_2((letter) + 2, (value) + 2), \
	    RUN_OF_2((letter) + 4, (value) + 4), RUN_OF_2((letter) + 6, (value) + 6), \
	    RUN_OF_2((letter) + 8, (value) + 8)
#define RUN_OF_26(letter, value) \
	RUN_OF_10(letter, value), RUN_OF_10((letter) + 10, (value) + 10), \
	    RUN_OF_2((letter) + 20, (value) + 20), RUN_OF_2((letter) + 22, (value) + 22), \
	    RUN_OF_2((letter) + 24, (value) + 24)
static const uint8_t letter_values[256] = {RUN_OF_26('A', 0), RUN_OF_26('a', 26),
    RUN_OF_10('0', 52), ['+'] = 63, ['-'] = 63, ['/'] = 64, ['_'] = 64};

ssize_t
base64_decode(void *out, struct span text)
{
	uint8_t *next = out;
	uint32_t bits = 0;
	unsigned held = 0, padding = 0;

	for (size_t i = 0; i < text.len; i++) {
		unsigned value = letter_values[(uint8_t)text.data[i]];

		if (value != 0 && padding == 0) {
			bits = bits << 6 | (value - 1);
			if (++held < 4)
				continue;
			*next++ = (uint8_t)(bits >> 16);
			*next++ = (uint8_t)(bits >> 8);
			*next++ = (uint8_t)bits;
			held = 0;
		} else if (text.data[i] == '=' && held >= 2) {
			padding++;
		} else if (text.data[i] != '\n' && text.data[i] != '\r') {
			return -1;
		}
	}
	if (held == 1 || (padding != 0 && held + padding != 4))
		return -1;
	if (held >= 2)
		*next++ = (uint8_t)(bits >> (held * 6 - 8));
	if (held == 3)
		*next++ = (uint8_t)(bits >> 2);
	return next - (uint8_t *)out;
}
