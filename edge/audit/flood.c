#include "edge/audit/flood.h"

struct heap {
    struct entry entry;
    bool is_written;
};

static bool group_has_room(const struct flood *flood, const char *group) {
    size_t count = 0;
    MAP_FOREACH_PREFIX(member, &flood->heaps, group) count++;
    return count < FLOOD_GROUP_ENTRIES_MAX && flood->heaps.count < FLOOD_ENTRIES_MAX;
}

/* A group's key, which is that of its shared entry too, starts the keys of its members. No text holds a newline. */
static const char *choose_key(const struct flood *flood, struct entry *entry, struct buf *group, struct buf *own) {
    const char *caller = entry->by_operator ? "operator" : entry->texts[ENTRY_TOKEN_ID][0] ? "tenant" : "stranger";
    buf_printf(group, "%s\n%s\n%s\n", entry->texts[ENTRY_TENANT], entry->texts[ENTRY_RESULT], caller);
    buf_append(own, buf_slice(group));
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++) buf_printf(own, "%s\n", entry->texts[i]);
    if (map_get(&flood->heaps, buf_cstr(own))) return buf_cstr(own);
    if (map_get(&flood->heaps, buf_cstr(group))) return buf_cstr(group);
    if (group_has_room(flood, buf_cstr(group))) return buf_cstr(own);
    if (flood->heaps.count < 2 * FLOOD_ENTRIES_MAX) return buf_cstr(group);
    entry->texts[ENTRY_TENANT][0] = '\0';
    return entry->texts[ENTRY_RESULT];
}

void flood_add(struct flood *flood, const struct entry *entry) {
    scoped(buf_free) struct buf group = { 0 }, own = { 0 };
    struct entry added = *entry;
    const char *key = choose_key(flood, &added, &group, &own);
    struct heap *heap = map_get(&flood->heaps, key);
    if (heap) {
        entry_merge(&heap->entry, &added);
        heap->is_written = false;
        return;
    }
    heap = mem_new(struct heap);
    heap->entry = added;
    crypto_random_word(heap->entry.id, ID_CHARS);
    heap->is_written = flood->write(flood->ctx, &heap->entry);
    map_put(&flood->heaps, key, heap);
}

void flood_flush(struct flood *flood) {
    MAP_FOREACH(member, &flood->heaps) {
        struct heap *heap = member->value;
        if (!heap->is_written) heap->is_written = flood->write(flood->ctx, &heap->entry);
    }
}

void flood_end_window(struct flood *flood) {
    MAP_FOREACH(member, &flood->heaps) {
        if (((struct heap *)member->value)->is_written) free(map_remove(&flood->heaps, member->key));
    }
}

void flood_free(struct flood *flood) { map_clear(&flood->heaps, free); }
