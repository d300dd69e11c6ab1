#include "base/fatal.h"

#include <stdarg.h>
#include <stdio.h>

void
fatal(const char *format, ...)
{
	char reason[512];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof reason, format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "envd: %s\n", reason);
	_exit(1);
}

void
require_failed(const char *function, const char *condition)
{
	dprintf(STDERR_FILENO, "envd: broken contract in %s: %s\n", function, condition);
	abort();
}
