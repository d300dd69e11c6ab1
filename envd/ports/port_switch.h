/*
 * Whether the host lets loopback ports be forwarded: /init's exposeLocalhostPorts. The setting is
 * recorded in /run/e2b, so it outlasts the daemon but not a reboot. For the loop only.
 */
#pragma once

#include "base/util.h"

/* Follows the record. Without one, forwarding is on, unless it is held until the first /init. */
void port_switch_start(bool holds);
/*
 * For /init, and for a decoded handover before the loop runs. Ends any hold. When it returns from
 * turning off, no port is forwarded and no relayed connection is open. The record follows, as a
 * run_file.
 */
void port_switch_set(bool is_on);
/* Turns forwarding on if it is still held. */
void port_switch_end_hold(void);
/* The setting alone: false during a hold. It can change in any turn of the loop. */
bool port_switch_is_off(void);
