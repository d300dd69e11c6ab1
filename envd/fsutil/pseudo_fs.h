/* Filesystems such as /proc and /sys, whose files are controls and have no true size. */
#pragma once

#include <sys/statfs.h>

#include "base/util.h"

bool pseudo_fs_is(const struct statfs *);
