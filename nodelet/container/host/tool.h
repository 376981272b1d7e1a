/* Other programs. They get /dev/null for input and default signal handling. */
#pragma once

#include "common/base/err.h"

#include <sys/types.h>

/* Starts the program at argv[0] with `fd` as its descriptor `as_fd`. Returns its pid, or -1 with errno set. */
pid_t tool_start(const char *const *argv, int fd, int as_fd);
/* Gives a child that long to end, kills it otherwise, and returns its wait status. */
int tool_finish(pid_t pid, int timeout_ms);
/* Runs one of the system's programs to its end, by name. ERR_COMMAND_NOT_FOUND if it is not installed; any other
 * failure quotes what it said. */
int tool_run(const char *const *argv, struct err *err);
