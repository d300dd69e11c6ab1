/* Puts the metadata service's address ahead of any NAT rule of the guest's that captures it. */
#pragma once

#include "http/client/url.h"

/* One at a time. Calls done from the loop, whether or not it worked; a failure is logged. */
void mmds_route_repin(const struct url *service, void (*done)(void));
