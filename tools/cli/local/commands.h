/* The commands that run a cluster on this machine. docs/local-cluster.md is their manual. */
#pragma once

#include "tools/cli/frame/command.h"

extern const struct command *const local_commands[]; /* Ends with NULL. */

extern const struct command up_command, env_command, status_command, down_command, doctor_command, trust_command,
    join_command, keygen_command, supervise_command;
