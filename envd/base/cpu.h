/* What the processor can do. */
#pragma once

#include <stdbool.h>

/* AVX2 on x86-64, and NEON on arm64. */
bool cpu_has_vectors(void);
