#include "transfer/boundary.h"

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

size_t
boundary_find_scalar(struct span text, struct span delimiter)
{
	for (size_t at = 0; at < text.len; at++) {
		if (text.data[at] == delimiter.data[0] &&
		    memcmp(text.data + at, delimiter.data,
			min_size(delimiter.len, text.len - at)) == 0)
			return at;
	}
	return text.len;
}

#if defined(__x86_64__)

#define LANES 32
#define BITS_PER_LANE 1
#define VECTORISED __attribute__((target("avx2")))

/* One bit for each of the next LANES bytes that has the value. */
VECTORISED static inline uint64_t
lanes_equal(const char *text, char value)
{
	return (uint32_t)_mm256_movemask_epi8(
	    _mm256_cmpeq_epi8(_mm256_loadu_si256((const void *)text), _mm256_set1_epi8(value)));
}

#elif defined(__aarch64__)

#define LANES 16
#define BITS_PER_LANE 4
#define VECTORISED

/* NEON has no movemask. A narrowing shift leaves four bits for each lane, of which one is kept. */
static inline uint64_t
lanes_equal(const char *text, char value)
{
	uint8x16_t equal = vceqq_u8(vld1q_u8((const uint8_t *)text), vdupq_n_u8((uint8_t)value));
	uint8x8_t nibbles = vshrn_n_u16(vreinterpretq_u16_u8(equal), 4);

	return vget_lane_u64(vreinterpret_u64_u8(nibbles), 0) & 0x1111111111111111;
}

#else
#error "envd is built for x86-64 and arm64"
#endif

/*
 * Returns how many bytes hold no start of the delimiter. Only places where both its first and its
 * last byte are right get a full comparison, so text with many line breaks stays fast.
 */
VECTORISED static size_t
skip_vectors(struct span text, struct span delimiter)
{
	const size_t last = delimiter.len - 1;
	const char first_byte = delimiter.data[0], last_byte = delimiter.data[last];
	size_t done = 0;

	for (; text.len - done >= last + LANES; done += LANES) {
		const char *block = text.data + done;
		uint64_t candidates =
		    lanes_equal(block, first_byte) & lanes_equal(block + last, last_byte);

		for (; candidates != 0; candidates &= candidates - 1) {
			size_t lane = (size_t)__builtin_ctzll(candidates) / BITS_PER_LANE;

			if (memcmp(block + lane, delimiter.data, delimiter.len) == 0)
				return done + lane;
		}
	}
	return done;
}

size_t
boundary_find(struct span text, struct span delimiter)
{
	size_t skipped = cpu_has_vectors() ? skip_vectors(text, delimiter) : 0;

	span_advance(&text, skipped);
	return skipped + boundary_find_scalar(text, delimiter);
}
