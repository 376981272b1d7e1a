/* The two sockets by which the gateway serves a container. Only root can make them, and the gateway is not root. */
#pragma once

#include "nodelet/container/container.h"
#include "nodelet/gateway/channel/channel.h"

/* That for DNS, then the listener. Both take traffic at once, which waits for the gateway. */
int sockets_open(struct container *container, struct channel_fds *ret_fds, struct err *err);
