/* Man pages, made from the command table. */
#pragma once

#include "tools/cli/frame/command.h"

/* bothy.1, and one such as bothy-image-pull.1 for each command. */
int manual_write(const struct section *sections, const char *directory, struct err *err);
