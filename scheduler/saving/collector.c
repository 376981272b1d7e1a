#include "scheduler/saving/collector.h"

#include "bothy/internal/v1/tree.pb-c.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "common/thread.h"
#include "proto/seal.h"
#include "proto/tree/blob.h"
#include "proto/wire/message.h"
#include "scheduler/saving/history.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/state.h"

#define DATA "data"
#define CLOCK_SLACK_US (2 * US_PER_S) /* The store's times are whole seconds. */

struct sweep {
    struct collection *collection;
    int64_t history_start_us, young_after_us;
    struct map needed;     /* Packs, by name. */
    struct map manifests;  /* Those that have been read, by checksum. */
    struct map left_alone; /* Owners, one of whose heads could not be followed. */
    const char *owner;
};

char *collector_pack_name(const char *owner, const struct pack_id *id) {
    char hex[2 * PACK_ID_BYTES + 1];
    text_hex(slice_of(id, sizeof *id), hex);
    return mem_printf(DATA "/%s/%s", owner, hex);
}

static void need(struct sweep *sweep, const struct pack_id *id) {
    scoped(drop_mem) char *name = collector_pack_name(sweep->owner, id);
    map_put(&sweep->needed, name, sweep);
}

static void need_blob(struct sweep *sweep, const StoredBlob *blob) {
    sweep->owner = blob->tenant;
    for (uint32_t i = 0; i < blob_part_count(blob->size_bytes); i++) {
        struct pack_id id = blob_part_id(blob->id.data, i);
        need(sweep, &id);
    }
}

static void *fetch(struct sweep *sweep, ProtobufCBinaryData place, const ProtobufCMessageDescriptor *type,
                   struct err *err) {
    struct chunk chunk;
    if (!chunk_parse(slice_of_bytes(place), &chunk)) {
        err_set(err, ERR_DATA_LOSS, 0, "a head names no chunk");
        return NULL;
    }
    need(sweep, &chunk.pack);
    scoped(drop_mem) char *name = collector_pack_name(sweep->owner, &chunk.pack);
    scoped(buf_free) struct buf bytes = { 0 };
    if (thread_check(err) < 0 ||
        store_get(sweep->collection->store, name, le32toh(chunk.offset), le32toh(chunk.stored_bytes), &bytes, err) < 0)
        return NULL;
    return seal_open_chunk(&chunk, buf_slice(&bytes), type, err);
}

static int follow_tree(struct sweep *sweep, ProtobufCBinaryData tree, struct err *err) {
    struct key key = state_key(sweep->owner, crypto_sha256_hex(slice_of_bytes(tree)).text);
    if (map_put(&sweep->manifests, key.text, sweep)) return 0;
    scoped(drop_message) Bothy__Internal__V1__TreeManifest *manifest =
        fetch(sweep, tree, &bothy__internal__v1__tree_manifest__descriptor, err);
    for (size_t at = 0; manifest && at + PACK_ID_BYTES <= manifest->packs.len; at += PACK_ID_BYTES)
        need(sweep, (const struct pack_id *)(manifest->packs.data + at));
    return manifest ? 0 : -1;
}

static int follow_head(struct sweep *sweep, ProtobufCBinaryData place, struct err *err) {
    if (!place.len) return 0;
    scoped(drop_message) Bothy__Internal__V1__Head *head =
        fetch(sweep, place, &bothy__internal__v1__head__descriptor, err);
    if (!head) return -1;
    for (size_t i = 0; i < head->n_trees; i++)
        if (follow_tree(sweep, head->trees[i], err) < 0) return -1;
    for (size_t i = 0; i < head->n_snapshots; i++)
        if (follow_tree(sweep, head->snapshots[i]->tree, err) < 0) return -1;
    return 0;
}

static int follow_commit(struct sweep *sweep, const Commit *commit, struct err *err) {
    return commit ? follow_head(sweep, commit->head, err) : 0;
}

static int follow_custody(struct sweep *sweep, const Custody *custody, struct err *err) {
    if (!custody) return 0;
    for (size_t i = 0; i < custody->n_formers; i++)
        if (follow_commit(sweep, custody->formers[i]->commit, err) < 0) return -1;
    return follow_commit(sweep, custody->commit, err) < 0 ? -1 : follow_head(sweep, custody->borrowed_head, err);
}

static int follow_record(struct sweep *sweep, enum kind kind, const void *message, struct err *err) {
    if (kind == KIND_CLUSTER) sweep->history_start_us = ((const StoredCluster *)message)->create_time_us;
    if (kind == KIND_BLOB) need_blob(sweep, message);
    if (kind == KIND_IMAGE) {
        sweep->owner = IMAGES_OWNER;
        return follow_commit(sweep, ((const StoredImage *)message)->commit, err);
    }
    if (kind == KIND_VOLUME) {
        const StoredVolume *stored = message;
        sweep->owner = stored->volume->tenant;
        return stored->deleting ? 0 : follow_custody(sweep, stored->custody, err);
    }
    const StoredWorkspace *stored = message;
    if (kind != KIND_WORKSPACE || stored->deleting) return 0;
    sweep->owner = stored->placement->tenant;
    for (size_t i = 0; i < stored->placement->n_recovered; i++)
        if (follow_tree(sweep, stored->placement->recovered[i]->record->tree, err) < 0) return -1;
    return follow_custody(sweep, stored->custody, err);
}

/* What is missing or damaged may have led anywhere among its owner's packs. */
static int mark(struct sweep *sweep, const struct records *records, struct err *err) {
    MAP_FOREACH(entry, &records->all) {
        const Change *change = entry->value;
        scoped(drop_message) void *message =
            state_unpack(change->kind, change->key, slice_of_bytes(change->value), err);
        if (!message) return -1;
        if (follow_record(sweep, change->kind, message, err) == 0) continue;
        if (err->reason == ERR_UNAVAILABLE || err->reason == ERR_CANCELED) return -1;
        log_error("nothing of %s is collected, as %s cannot be followed: %s", sweep->owner, change->key, err->text);
        map_put(&sweep->left_alone, sweep->owner, sweep);
    }
    return 0;
}

static int sweep_pack(void *ctx, const struct store_entry *entry, struct err *err) {
    struct sweep *sweep = ctx;
    struct collection *collection = sweep->collection;
    scoped(drop_mem) char *name = mem_printf(DATA "/%s/%s", sweep->owner, entry->name);
    if (entry->is_folder) return 0;
    if (map_get(&sweep->needed, name)) {
        collection->tally.needed_bytes += entry->bytes;
    } else if (entry->written_us > sweep->young_after_us ||
               entry->written_us < sweep->history_start_us - CLOCK_SLACK_US ||
               map_get(&sweep->left_alone, sweep->owner)) {
        collection->tally.spared_bytes += entry->bytes;
    } else {
        if (thread_check(err) < 0 || (!collection->is_dry_run && store_remove(collection->store, name, err) < 0))
            return -1;
        collection->tally.removed_count++;
        collection->tally.removed_bytes += entry->bytes;
    }
    return 0;
}

int collector_run(struct collection *collection, struct err *err) {
    struct sweep sweep = { collection, INT64_MAX, clock_wall_us() - (int64_t)collection->spared_ms * 1000 };
    scoped(records_free) struct records records = { 0 };
    scoped(map_drop) struct map owners = { 0 };
    bothy__v1__cluster_service_collect_response__init(&collection->tally);
    int rc = history_read(collection->store, &records, err) < 0 || mark(&sweep, &records, err) < 0
                 ? -1
                 : store_list(collection->store, DATA, &owners, err);
    MAP_FOREACH(owner, &owners) {
        scoped(drop_mem) char *folder = mem_printf(DATA "/%s", sweep.owner = owner->key);
        if (rc == 0) rc = store_scan(collection->store, folder, sweep_pack, &sweep, err);
    }
    map_clear(&sweep.needed, NULL);
    map_clear(&sweep.manifests, NULL);
    map_clear(&sweep.left_alone, NULL);
    return rc;
}
