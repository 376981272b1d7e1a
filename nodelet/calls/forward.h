/* PortService/Forward, once its connection is made. Bytes either way are activity, and are metered; a connection that
 * is silent lets the workspace sleep, and the client's next bytes wake it. */
#pragma once

#include "nodelet/workspace/hold.h"

/* Takes the hold, the server's end and the socket. */
void forward_start(struct hold *hold, struct call *call, int fd, uint16_t port);
