#include "tools/cli/local/commands.h"

const struct command *const local_commands[] = {
    &up_command,    &env_command,  &status_command, &down_command,      &doctor_command,
    &trust_command, &join_command, &keygen_command, &supervise_command, NULL,
};
