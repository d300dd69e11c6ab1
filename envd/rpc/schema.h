/* The served .proto files, each as an encoded FileDescriptorProto; empty if there is none. */
#pragma once

#include "base/span.h"

struct span schema_file_named(const char *name);
/* The symbol is the full name of a service, message or enum, or of something inside one. */
struct span schema_file_defining(const char *symbol);
