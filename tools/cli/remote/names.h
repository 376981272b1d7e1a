/* The names of a tenant's things, for a shell's completion. */
#pragma once

#include "common/base/buf.h"
#include "tools/cli/frame/command.h"

/* `kind` is from complete_words. Offers nothing if the cluster does not answer at once. */
void names_offer(const struct command *command, const char *kind, const char *typed, struct buf *out);
