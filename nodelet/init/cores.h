/* Answers sched_getaffinity for the container's processes with its share of cores. That is how programs size their
 * thread pools, and the only other way to change the answer is to pin them, which leaves cores idle.
 * The seccomp filter sends those calls here. Init must never make one itself: it would wait for its own answer. */
#pragma once

#include "nodelet/init/poller.h"

/* Call it before opening or forking anything. Sets the port's descriptor, or -1 if init was given no listener. */
int cores_prepare(struct port *port);
/* Call it in every child of init, at once: it gives up the capability that answering takes. */
int cores_disown(void);
/* Answers one call, when the port is readable. */
void cores_answer(const struct port *port);
