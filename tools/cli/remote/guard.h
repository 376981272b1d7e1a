/* The cluster cannot tell a client that was killed from one that lost its connection, and would keep its command for
 * the whole resume window. A guard is a child process that cancels the command if this process dies. */
#pragma once

#include "tools/cli/remote/session.h"

/* Zeroed, there is none. */
struct guard {
    pid_t pid;
    int fd;
};

/* Before the session's first call; it takes the streams' `context`. If it fails, the window alone ends the command. */
void guard_post(struct guard *guard, const struct args *args, struct bothy_streams *streams);
void guard_dismiss(struct guard *guard); /* Fits scoped(). */
