/* The calls that init is answering, one on each connection. Exec and Start are relayed to and from a command here;
 * file calls leave for a child process. */
#pragma once

#include "nodelet/init/process.h"

LIST_HEAD(calls, call);

void call_accept(struct calls *calls, int fd); /* Takes the socket, which does not block. */
void calls_watch(struct calls *calls, struct poller *poller);
void calls_step(struct calls *calls, struct commands *commands, struct processes *processes);
