/* The way from init's fork to a command's exec. All that might block or fail happens in the child, which reports
 * through a pipe.
 *
 * A command may have a keeper: a parent, running as root, that adopts the command's orphans, so that its descendants
 * can be told from everyone else's however they detach. The keeper exits as soon as the command has, without reaping
 * it, which hands the command's status and any survivors to init. */
#pragma once

#include "proto/wire/message.h"

#include <sys/types.h>

/* As the API has them. Borrowed for the length of the call. */
struct spawn_spec {
    char **argv;
    size_t argc;
    const char *shell; /* Instead of `argv`, unless it is NULL or empty. */
    struct message_pair **env;
    size_t env_count;
    const char *cwd, *user;
};

/* The pipe carries one of these as soon as the command has a pid, and another if it cannot start. It reaches its end
 * at the exec. */
struct spawn_report {
    pid_t pid;
    struct err err;
};

struct spawn_options {
    bool with_keeper;    /* Without one, init itself waits for the exec: only for a container that runs nothing else. */
    bool leaves_nothing; /* The keeper kills the survivors instead. */
    /* `stdio` is one. The keeper leads its session, so that the command's end hangs up on nobody. */
    bool on_terminal;
};

static inline bool spawn_uses_shell(const struct spawn_spec *spec) { return spec->shell && *spec->shell; }
int spawn_check(const struct spawn_spec *spec, struct err *err);
/* Returns the pid of init's child, the keeper if there is one, or -1. */
pid_t spawn(const struct spawn_spec *spec, const int stdio[3], int report_fd, struct spawn_options options,
            struct err *err);
