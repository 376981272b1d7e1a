/* An AVL tree. Entries are relinked, never copied, so a pointer to one stays valid until it is removed. */
#include "common/base/map.h"

#include "common/base/mem.h"
#include "common/base/text.h"

static int height(const struct map_entry *entry) { return entry ? entry->height : 0; }

static void measure(struct map_entry *entry) {
    int left = height(entry->child[0]), right = height(entry->child[1]);
    entry->height = 1 + (left > right ? left : right);
}

/* Lifts the child on that side above its parent. */
static struct map_entry *lift(struct map_entry *parent, int side) {
    struct map_entry *child = parent->child[side];
    parent->child[side] = child->child[!side];
    child->child[!side] = parent;
    measure(parent);
    measure(child);
    return child;
}

static struct map_entry *balance(struct map_entry *entry) {
    measure(entry);
    int side = height(entry->child[1]) > height(entry->child[0]);
    struct map_entry *tall = entry->child[side];
    if (!tall || tall->height - height(entry->child[!side]) < 2) return entry;
    if (tall->child[!side] && tall->child[!side]->height > height(tall->child[side]))
        entry->child[side] = lift(tall, !side);
    return lift(entry, side);
}

static struct map_entry *find(const struct map *map, const char *key) {
    struct map_entry *entry = map->root;
    for (int order; entry && (order = strcmp(key, entry->key)) != 0;) entry = entry->child[order > 0];
    return entry;
}

void *map_get(const struct map *map, const char *key) {
    struct map_entry *entry = find(map, key);
    return entry ? entry->value : NULL;
}

static struct map_entry *insert(struct map_entry *tree, struct map_entry *entry) {
    if (!tree) return entry;
    int side = strcmp(entry->key, tree->key) > 0;
    tree->child[side] = insert(tree->child[side], entry);
    return balance(tree);
}

void *map_put(struct map *map, const char *key, void *value) {
    struct map_entry *entry = find(map, key);
    if (!entry) {
        size_t size = strlen(key) + 1;
        entry = mem_alloc(1, sizeof *entry + size);
        memcpy(entry->key, key, size);
        entry->height = 1;
        map->root = insert(map->root, entry);
        map->count++;
    }
    void *replaced = entry->value;
    entry->value = value;
    return replaced;
}

static struct map_entry *detach(struct map_entry *tree, const struct map_entry *entry) {
    if (!tree) return NULL;
    if (tree != entry) {
        int side = strcmp(entry->key, tree->key) > 0;
        tree->child[side] = detach(tree->child[side], entry);
        return balance(tree);
    }
    struct map_entry *heir = tree->child[1];
    if (!heir) return tree->child[0];
    while (heir->child[0]) heir = heir->child[0];
    heir->child[1] = detach(tree->child[1], heir);
    heir->child[0] = tree->child[0];
    return balance(heir);
}

void *map_remove(struct map *map, const char *key) {
    struct map_entry *entry = find(map, key);
    if (!entry) return NULL;
    map->root = detach(map->root, entry);
    map->count--;
    void *value = entry->value;
    free(entry);
    return value;
}

static void free_tree(struct map_entry *tree, void (*free_value)(void *)) {
    if (!tree) return;
    free_tree(tree->child[0], free_value);
    free_tree(tree->child[1], free_value);
    if (free_value) free_value(tree->value);
    free(tree);
}

void map_clear(struct map *map, void (*free_value)(void *)) {
    struct map_entry *root = map->root;
    *map = (struct map){ 0 };
    free_tree(root, free_value);
}

struct map_entry *map_next(const struct map *map, const char *prefix, const char *after) {
    struct map_entry *best = NULL;
    for (struct map_entry *entry = map->root; entry;) {
        bool fits = strcmp(entry->key, prefix) >= 0 && (!after || strcmp(entry->key, after) > 0);
        if (fits) best = entry;
        entry = entry->child[!fits];
    }
    return best && text_after(best->key, prefix) ? best : NULL;
}

void map_drop(struct map *map) { map_clear(map, NULL); }

struct map_entry *map_last(const struct map *map) {
    struct map_entry *entry = map->root;
    while (entry && entry->child[1]) entry = entry->child[1];
    return entry;
}
