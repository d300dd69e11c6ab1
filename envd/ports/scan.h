/* Two ways to ask the kernel for the TCP listeners of this network namespace. */
#pragma once

#include "base/buf.h"
#include "ports/listener.h"

/* Both add a struct listener for each socket, in no order, and return 0 or -1 with errno. */

/* Through sock_diag, which looks at listeners only and never waits. For the loop. */
int scan_netlink(struct buf *listeners);
/*
 * Through /proc/net, which walks every connection too, so it belongs on a worker. It cannot tell
 * whether a listener on :: is IPv6-only, and says that each is.
 */
int scan_proc(struct buf *listeners);

/* The parsers under them, for the fuzzer. The first returns 1 while more datagrams are to come. */
int scan_parse_datagram(struct buf *listeners, struct span datagram);
/* False for a line that is not a listener's. */
bool scan_parse_line(struct span line, struct listener *);
