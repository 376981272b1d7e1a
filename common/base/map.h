/* An ordered map from strings to pointers. Ordered, so that lists page by key and a prefix is a range; a balanced
 * tree, so that no choice of keys makes it slow.
 * Owns: copies of its keys. Borrows: the values, which are never NULL. A zeroed map is empty and ready. */
#pragma once

#include <stddef.h>

struct map {
    struct map_entry *root;
    size_t count;
};

struct map_entry {
    void *value;
    struct map_entry *child[2];
    int height;
    char key[];
};

void *map_get(const struct map *map, const char *key);
void *map_put(struct map *map, const char *key, void *value); /* Returns the value it replaced, or NULL. */
void *map_remove(struct map *map, const char *key);           /* Returns the value it removed, or NULL. */
void map_clear(struct map *map, void (*free_value)(void *));  /* free_value may be NULL. */
void map_drop(struct map *map);                               /* map_clear with no free_value. Fits scoped(). */
struct map_entry *map_last(const struct map *map);            /* Or NULL. */

/* The first entry whose key starts with prefix and sorts after `after` (NULL: from the start), or NULL. */
struct map_entry *map_next(const struct map *map, const char *prefix, const char *after);

/* In key order. The body may remove the current entry, but no other. `prefix` is evaluated at each step. */
#define MAP_FOREACH_PREFIX(entry, map, prefix) \
    for (struct map_entry *entry = map_next(map, prefix, NULL), *entry##_next; \
         (entry) && (entry##_next = map_next(map, prefix, (entry)->key), 1); (entry) = entry##_next)
#define MAP_FOREACH(entry, map) MAP_FOREACH_PREFIX(entry, map, "")
