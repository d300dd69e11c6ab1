#include "base/cpu.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>

/* The kernel saves the SSE and AVX registers. */
#define SAVES_VECTORS 6

__attribute__((target("xsave"))) static bool
ask_processor(void)
{
	unsigned eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	if ((ecx & bit_OSXSAVE) == 0 || (_xgetbv(0) & SAVES_VECTORS) != SAVES_VECTORS)
		return false;
	__cpuid_count(7, 0, eax, ebx, ecx, edx);
	return (ebx & bit_AVX2) != 0;
}

/* Each cpuid leaves the VM. __builtin_cpu_supports would make a dozen, and before main. */
bool
cpu_has_vectors(void)
{
	static _Atomic int answer = -1;

	if (answer < 0)
		answer = ask_processor();
	return answer != 0;
}

#else

/* Linux on arm64 always has NEON, and the compiler uses it freely. */
bool
cpu_has_vectors(void)
{
	return true;
}

#endif
