/* What the main function of every long-running program does: read `--config FILE`, make a loop, start, say that it is
 * ready, run until SIGTERM or SIGINT, and stop.
 * If BOTHY_READY_FD names a descriptor, it gets "ready\n" or the sentence of the failure, and is closed. */
#pragma once

#include "common/config.h"
#include "common/loop.h"

struct daemon {
    const char *name;    /* "edge" */
    const char *summary; /* For --help. */
    const struct config_key *keys;
    size_t settings_size;
    /* Returns the program's state, or NULL. The settings outlive it. */
    void *(*start)(struct loop *loop, const void *settings, struct err *err);
    void (*stop)(void *state); /* Frees the state. It may turn the loop to finish its work. */
};

int daemon_main(const struct daemon *daemon, int argc, char **argv); /* Returns the exit status. */
/* The program calls this when it can serve, from `start` or later. Only the first call counts. */
void daemon_ready(void);
/* Ends the loop; daemon_main then reports the error and returns 1. */
void daemon_fail(const struct err *err);
