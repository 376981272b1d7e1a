/* Which of a container's limits, if any, a failure is to be blamed on. Pure.
 *
 * The kernel counts kills for memory and refused forks, so two readings tell whether one happened in between. It does
 * not count refused writes. For those we go by whether the space filled up meanwhile, and by what the command said. */
#pragma once

#include "common/base/buf.h"
#include "nodelet/ending/ending.h"

typedef Bothy__Internal__V1__Pressure Pressure;
#define PRESSURE_INIT BOTHY__INTERNAL__V1__PRESSURE__INIT

#define LAST_WORDS_BYTES (4 * KIB)

/* The end of a command's stdout and stderr. A zeroed one is ready. */
struct last_words {
    struct buf streams[2];
};
void last_words_add(struct last_words *words, int stream, struct slice bytes);
void last_words_free(struct last_words *words);

/* If not, blame_ending changes nothing, and the second reading can be saved. */
bool blame_is_possible(struct ending ending);
/* Keeps the exit code and the signal. */
struct ending blame_ending(struct ending ending, const Pressure *before, const Pressure *after,
                           const struct last_words *words);

struct ending blame_undo(struct ending ending); /* Without what blame_ending added. */

/* For a call that init refused or dropped: makes *err name the limit that was in the way, with its figure. */
void blame_error(struct err *err, const Pressure *before, const Pressure *after);
