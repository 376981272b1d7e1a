/* Starting other programs, and finding them again without trusting a recorded pid. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <sys/types.h>

#define PROCESS_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The path of a program: one of bothy's lies beside this one, any other in the system's directories. The caller frees
 * it. ERR_COMMAND_NOT_FOUND names the package to install; for one of bothy's, `package` is NULL. */
char *process_find(const char *name, const char *package, struct err *err);

/* Runs argv[0], a path, to its end as the effective user, and appends the end of its stdout and stderr to *output.
 * Returns its exit status, or -1 if it was killed or ran out of time. */
int process_run(const char *const *argv, unsigned timeout_s, struct buf *output, struct err *err);
/* The same, but any status other than 0 is an error whose sentence is the last line of the output. */
int process_check(const char *const *argv, unsigned timeout_s, struct err *err);
/* The last line that is not empty. It cuts the buffer there, and points into it. */
const char *process_last_line(struct buf *output);

/* A long-running program. It starts in the current directory and a session of its own, without our environment. */
struct launch {
    const char *const *argv; /* argv[0] is a path. The directories above its own may be closed to `uid`. */
    uid_t uid;               /* Also its gid. */
    mode_t umask;
    bool binds_low_port;
    const char *input_path; /* NULL for none. */
    int output_fd;
    int ready_fd; /* Becomes its BOTHY_READY_FD. */
    /* It holds a lock on this file while it lives, so no second one starts, and the kernel can tell us its pid. Unlike
     * a pid file, a lock cannot outlast its process or a reboot. */
    const char *lock_path;
};
/* Returns the pid. A failure after the fork is a line on output_fd and the exit status 127. */
pid_t process_launch(const struct launch *launch, struct err *err);

/* The process that holds the lock; 0 if none does; -1 if it is outside our PID namespace.
 * The holder itself must not ask: it would lose the lock. */
pid_t process_holding(const char *lock_path);
/* Sends the holder SIGTERM, then SIGKILL after grace_s, and returns once it has ended. No holder is no error. */
int process_stop(const char *lock_path, unsigned grace_s, struct err *err);

/* Waits until the descriptor is readable. False if the monotonic clock reaches deadline_ms first. */
bool process_await(int fd, uint64_t deadline_ms);
