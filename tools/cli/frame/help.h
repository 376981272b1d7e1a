/* Help, made from the command table. */
#pragma once

#include "tools/cli/frame/command.h"

/* Prints all about the command with that name, or lists the commands of that group ("": all). */
int help_print(const struct section *sections, const char *name, bool json, struct err *err);
