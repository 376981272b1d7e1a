/* What the main function of every long-running program does: read `--config FILE`, make a loop, start, say that it is
 * ready, run until SIGTERM or SIGINT, and stop.
 * If BOTHY_READY_FD names a descriptor, it gets "ready\n" or the sentence of the failure, and is closed. systemd
 * is told too. Every program also has the keys `metrics_listen`, `log_format` and `log_level`. */
#pragma once

#include "common/config.h"
#include "common/loop.h"

struct daemon {
    const char *name;    /* "edge" */
    const char *summary; /* For --help. */
    const struct config_key *keys;
    size_t settings_size;
    int (*check)(const void *settings, struct err *err); /* It touches nothing. May be NULL. */
    /* Returns the program's state, or NULL. The settings outlive it. */
    void *(*start)(struct loop *loop, const void *settings, struct err *err);
    void (*stop)(void *state); /* Frees the state. It may turn the loop to finish its work. */
};

int daemon_main(const struct daemon *daemon, int argc, char **argv); /* Returns the exit status. */
/* The program calls this when it can serve, from `start` or later. Only the first call counts. */
void daemon_ready(void);
/* Ends the loop; daemon_main then reports the error and returns 1. */
void daemon_fail(const struct err *err);

/* Ends the loop, and then stops and starts the program's state anew, on the same settings. */
void daemon_restart(const struct err *why);

/* For a program's other uses of its configuration. Returns the settings, for daemon_unload; or NULL. */
void *daemon_load(const struct daemon *daemon, const char *path, struct err *err);
void daemon_unload(void *settings);
