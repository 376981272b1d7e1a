/* What the commands that run a program, or read its output, have in common. */
#pragma once

#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

/* clang-format off */
#define SHELL_OPTION { "shell", "LINE", "instead of COMMAND: a line for bash, or for sh where there is no bash", 'c' }
#define PLACE_OPTIONS \
    { "user", "USER", "run as this name or uid (default `user`, who has sudo)", 'u' }, \
    { "cwd", "DIR", "start in this directory (default /workspace)", 0 }
#define OFFSET_OPTIONS \
    { "stdout-offset", "SIZE", "start so many bytes into its stdout", 0 }, \
    { "stderr-offset", "SIZE", "start so many bytes into its stderr", 0 }
/* clang-format on */

struct bothy_streams program_streams(const struct session *session, bool with_stdin); /* This process's own. */
int program_status(const struct bothy_result *result);
/* Ends a command with the program's result, which may be NULL for a failure. */
int program_report(struct session *session, const struct bothy_result *result);

int program_read_options(const struct args *args, struct bothy_read_options *ret_options, struct err *err);
bothy_output_fn program_print_output; /* Its context is the session. */
