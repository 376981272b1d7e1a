/* The words of a Dockerfile's instruction: its quotes, escapes and variables. Pure. */
#pragma once

#include "scheduler/worker/read/texts.h"

#define WORD_BYTES_MAX (32 * KIB) /* With its variables put in. */

struct lexicon {
    char escape;
    const char *(*look_up)(const void *ctx, const char *name); /* NULL if it is unset. If this is NULL, all are "". */
    const void *ctx;
};

/* At white space outside quotes and braces. The words keep their quotes. */
struct texts words_split(struct pool *pool, const char *text, char escape);
/* $NAME, ${NAME}, and ${NAME:-X}, ${NAME:+X} and ${NAME:?X} with or without their colons. NULL on failure. */
char *words_expand(struct pool *pool, const char *word, const struct lexicon *lexicon, struct err *err);
