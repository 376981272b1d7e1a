/* Reads a Dockerfile, and refuses whatever could not be carried out. An error starts with "NAME:LINE: ". Pure. */
#pragma once

#include "scheduler/worker/read/words.h"

#define DOCKERFILE_BYTES_MAX (256 * KIB)
#define DOCKERFILE_WORDS_MAX 2000 /* Of all instructions but RUN, CMD and ENTRYPOINT. */
#define DOCKERFILE_INSTRUCTIONS_MAX 500

#define DOCKERFILE_VERBS(X) \
    X(FROM) X(RUN) X(COPY) X(ADD) X(ENV) X(ARG) X(WORKDIR) X(USER) X(CMD) X(ENTRYPOINT) X(EXPOSE) X(LABEL) X(SHELL)
enum verb {
#define X(name) VERB_##name,
    DOCKERFILE_VERBS(X)
#undef X
};

struct instruction {
    enum verb verb;
    size_t line;
    const char *text;                            /* All of it, on one line. */
    const char *from, *chown, *chmod, *platform; /* Its options, or "". */
    /* Variables have not been put into these.
     *   RUN, CMD, ENTRYPOINT, SHELL   the program and its arguments if `is_list`, and else the one command line
     *   ENV, LABEL                    a name and then its value, over and over
     *   ARG                           the same, with NULL for no value
     *   FROM                          the image, and then any name of the stage, in lower case */
    struct texts words;
    bool is_list;
};

struct dockerfile {
    struct pool pool;
    char escape;
    size_t count;
    struct instruction instructions[DOCKERFILE_INSTRUCTIONS_MAX]; /* Only ARG comes before the first FROM. */
};

struct dockerfile *dockerfile_read(const char *name, struct slice text, struct err *err);
void dockerfile_free(struct dockerfile **dockerfile); /* Fits scoped(). */
