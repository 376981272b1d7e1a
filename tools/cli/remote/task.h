/* What the commands about tasks share. */
#pragma once

#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define OWN_TASK_HELP "With a task's own token as BOTHY_TOKEN, ID may be left out.\n"
#define TASK_WORD .words = "[ID]", .words_max = 1
#define TASK_AND_WORD(name) .words = "[ID] " name, .words_min = 1, .words_max = 2

/* The ID before so many other words, or NULL. */
static inline const char *task_from_args(const struct args *args, size_t other_count) {
    return args->word_count > other_count ? args->words[0] : NULL;
}

static inline const char *last_word(const struct args *args) { return args->words[args->word_count - 1]; }

void print_task(const void *task); /* task_show.c */
