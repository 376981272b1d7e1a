/* ProxyService/Dial: connects to a port from inside a workspace's network namespace, and hands the socket over.
 * For PortService/Forward it keeps the socket, and goes on as forward.h says. It wakes or starts the workspace, and
 * after a start waits for a service to listen. */
#pragma once

#include "nodelet/workspace/hold.h"

/* On loopback a connection only waits while the app's backlog is full. */
#define DIAL_MS_MAX 10000

/* Takes the hold and the server's end. */
void dial_serve(struct hold *hold, struct call *call);
