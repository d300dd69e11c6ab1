/*
 * Forwarding without holding the port. A BPF program, which the kernel runs before it looks for a
 * listener, hands the connections for one address and port to a listener that is bound elsewhere.
 * It needs Linux 5.9, CAP_BPF and CAP_NET_ADMIN, and ends with the daemon. For the loop only.
 */
#pragma once

#include "ports/listener.h"

/* Loads the program, once an interface has the address. False while that is under way. */
bool steering_prepare(const struct listener *outside);
/* 0 if the program is loaded, or else why it is not. */
int steering_errnum(void);
/* Steers to the listener until that is closed. Returns 0, or -1 with errno. */
int steering_add(const struct listener *entrance, int fd);
void steering_remove(const struct listener *entrance);
