/* Turns a command line into a command and its arguments. Pure. */
#pragma once

#include "tools/cli/frame/command.h"

/* `commands` and `argv`, which lacks the program's name, end with NULL. *args starts zeroed; free it after a failure
 * too, when its `json` still says how to report that.
 * With `help` set, words are not counted, and `command` is NULL if the words name only a group, such as "admin". */
int args_parse(const struct command *const *commands, const char *const *argv, struct args *args, struct err *err);
void args_free(struct args *args);

/* The options that every command takes. */
extern const struct command_option common_options[];
/* Those that come with its audience. May be NULL. */
const struct command_option *audience_options(const struct command *command);
/* The words that can follow the group's, each once, ending with NULL. Free them with drop_words. */
char **next_words(const struct command *const *commands, const char *group);
void drop_words(char ***words);
/* By name, or else by letter. NULL if it has none such. */
const struct command_option *find_option(const struct command *command, const char *name, char letter);
/* Whether the command's name starts with those whole words, which may be none. */
bool command_in_group(const struct command *command, const char *group);
