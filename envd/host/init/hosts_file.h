/* The entry in /etc/hosts by which programs reach the host's events service. */
#pragma once

#include "base/buf.h"

/* In the background, and then sets E2B_EVENTS_ADDRESS. A failure is logged. */
void hosts_file_set_events_address(const char *address);

/*
 * Adds to out the text of a hosts file in which the name resolves to the address, which must be
 * valid. Returns false, with nothing added, if it does so already.
 */
bool hosts_file_edit(struct span text, const char *name, const char *address, struct buf *out);
