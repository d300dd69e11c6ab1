/*
 * A directory's contents as a tar, made as it is sent. Links are never followed below the root.
 * Whatever vanishes meanwhile is left out, and a file whose size changes is cut or filled with
 * zeros to the size in its header. What exists but cannot be read is never a silent gap.
 */
#pragma once

#include "http/body_producer.h"
#include "sandbox/accounts.h"

/* Reports an entry that cannot be opened, which is then left out. It may add to the archive. */
typedef void download_tar_gap_fn(struct buf *archive, const char *message);

/* Blocks. Anything other than a directory is invalid_argument. The function may be NULL. */
struct body_source *download_tar_open(
    const char *path, struct accounts *, download_tar_gap_fn *, struct error *);
