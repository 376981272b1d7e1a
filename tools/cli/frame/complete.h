/* What may come next on a command line, for a shell's completion. Pure. */
#pragma once

#include "common/base/buf.h"
#include "tools/cli/frame/command.h"

/* `words` follow the program's name, and the last is the one being typed. Appends a line for each command or option
 * that it may become. If it is something else, returns what the help calls that, such as "NAME" or "IMAGE", which the
 * caller frees; otherwise NULL. *ret_command is the command as far as it is known, or NULL. */
char *complete_words(const struct command *const *commands, const char *const *words,
                     const struct command **ret_command, struct buf *out);
void complete_offer(struct buf *out, const char *typed, const char *word); /* If it starts with what was typed. */

const char *complete_script(const char *shell); /* Or NULL. */
