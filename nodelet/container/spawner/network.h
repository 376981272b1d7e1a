/* Leads a container's outbound TCP to one socket in its own network namespace, which the gateway holds.
 *
 * Every address is routed to loopback, and a TPROXY rule hands what is not for 127.0.0.0/8 or ::1 to that socket. No
 * packet leaves the namespace, so without a gateway there is no network. */
#pragma once

#include "common/base/buf.h"

/* Netlink messages, the same for every container. */
struct network_plan {
    struct buf routes, rules;
};

void network_plan_make(struct network_plan *ret_plan); /* It lasts as long as the process. */

/* In the caller's namespace, whose loopback is up. It makes system calls and nothing else, and leaves two sockets for
 * exec to close. Returns 0 or an errno. */
int network_apply(const struct network_plan *plan);
