/* A list of strings, which lies in a pool. A zeroed one is empty and ready. */
#pragma once

#include "common/base/map.h"
#include "tools/sdk/c/core/result.h"

struct texts {
    char **items;
    size_t count;
};

/* These borrow the strings. Only for a list that they have made: it has room in powers of two. */
void texts_add(struct pool *pool, struct texts *texts, const char *text);
void texts_add_all(struct pool *pool, struct texts *texts, char *const *items, size_t count);
/* Sets a message's map of strings, in order of key. It borrows from the map. */
void texts_set_pairs(struct pool *pool, void *message, const char *field, const struct map *pairs);
