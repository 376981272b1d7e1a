#include "edge/directory/catalog.h"

#include "common/base/text.h"
#include "proto/wire/frame.h"

#include <endian.h>
#include <zlib.h>

/* The file is this head and batches. The first has every listing, and each later one the changes since the last. A
 * batch is its head and a MESSAGE frame for each listing. Numbers are big-endian. */
#define FILE_MAGIC "bothydir"
#define FILE_VERSION 4
struct __attribute__((packed)) file_head {
    char magic[8];
    uint32_t version;
};
struct __attribute__((packed)) batch_head {
    uint32_t crc32; /* Of the rest of the batch. */
    uint32_t frames_bytes;
    uint64_t heard_us;
};

/* A tenant's name holds no slash, so no two pairs share a key. */
static char *name_key(const char *tenant, const char *name) { return mem_printf("%s/%s", tenant, name); }

/* Returns the listing that had the key, for the caller to free. */
static Listing *replace(struct map *map, const char *key, const Listing *listing) {
    return listing->removed ? map_remove(map, key) : map_put(map, key, message_clone(listing));
}

static void apply_workspace(struct catalog *catalog, const Listing *listing) {
    const WorkspaceListing *workspace = listing->workspace;
    scoped(drop_message) Listing *old = replace(&catalog->workspaces, workspace->id, listing);
    if (old) {
        /* A successor may have taken the name before this one was removed. */
        scoped(drop_mem) char *key = name_key(old->workspace->tenant, old->workspace->name);
        if (map_get(&catalog->names, key) == old) map_remove(&catalog->names, key);
    }
    if (listing->removed) return;
    scoped(drop_mem) char *key = name_key(workspace->tenant, workspace->name);
    map_put(&catalog->names, key, map_get(&catalog->workspaces, workspace->id));
}

static void apply_token(struct catalog *catalog, const Listing *listing) {
    scoped(drop_message) Listing *old = replace(&catalog->tokens, listing->token->hash, listing);
    if (old && old->token->lasting) {
        scoped(drop_mem) char *key = name_key(old->token->workspace_id, old->token->id);
        map_remove(&catalog->lasting, key);
    }
    if (listing->removed || !listing->token->lasting) return;
    scoped(drop_mem) char *key = name_key(listing->token->workspace_id, listing->token->id);
    map_put(&catalog->lasting, key, (void *)catalog_token(catalog, listing->token->hash));
}

void catalog_apply(struct catalog *catalog, const Listing *listing) {
    switch (listing->item_case) {
    case BOTHY__INTERNAL__V1__LISTING__ITEM_TENANT:
        message_free(replace(&catalog->tenants, listing->tenant->name, listing));
        break;
    case BOTHY__INTERNAL__V1__LISTING__ITEM_TOKEN: apply_token(catalog, listing); break;
    case BOTHY__INTERNAL__V1__LISTING__ITEM_NODE:
        message_free(replace(&catalog->nodes, listing->node->name, listing));
        break;
    case BOTHY__INTERNAL__V1__LISTING__ITEM_NAME:
        if (listing->removed || listing->name->port)
            message_free(replace(&catalog->routes, listing->name->name, listing));
        break;
    case BOTHY__INTERNAL__V1__LISTING__ITEM_WORKSPACE: apply_workspace(catalog, listing); break;
    default: break;
    }
}

void catalog_clear(struct catalog *catalog) {
    map_clear(&catalog->names, NULL);
    map_clear(&catalog->lasting, NULL);
    map_clear(&catalog->tenants, message_free);
    map_clear(&catalog->tokens, message_free);
    map_clear(&catalog->workspaces, message_free);
    map_clear(&catalog->routes, message_free);
    map_clear(&catalog->nodes, message_free);
}

const TenantListing *catalog_tenant(const struct catalog *catalog, const char *name) {
    const Listing *listing = map_get(&catalog->tenants, name);
    return listing ? listing->tenant : NULL;
}

const TokenListing *catalog_token(const struct catalog *catalog, const char *hash) {
    const Listing *listing = map_get(&catalog->tokens, hash);
    return listing ? listing->token : NULL;
}

const NameListing *catalog_route(const struct catalog *catalog, const char *name) {
    const Listing *listing = map_get(&catalog->routes, name);
    return listing ? listing->name : NULL;
}

const NodeListing *catalog_node(const struct catalog *catalog, const char *name) {
    const Listing *listing = map_get(&catalog->nodes, name);
    return listing ? listing->node : NULL;
}

const WorkspaceListing *catalog_workspace(const struct catalog *catalog, const char *id) {
    const Listing *listing = map_get(&catalog->workspaces, id);
    return listing ? listing->workspace : NULL;
}

const WorkspaceListing *catalog_tenant_workspace(const struct catalog *catalog, const char *tenant,
                                                 const char *id_or_name) {
    const WorkspaceListing *workspace = catalog_workspace(catalog, id_or_name);
    if (workspace && text_equal(workspace->tenant, tenant)) return workspace;
    scoped(drop_mem) char *key = name_key(tenant, id_or_name);
    const Listing *listing = map_get(&catalog->names, key);
    return listing ? listing->workspace : NULL;
}

const PortListing *catalog_port(const WorkspaceListing *workspace, uint32_t port) {
    for (size_t i = 0; workspace && i < workspace->n_ports; i++)
        if (workspace->ports[i]->port == port) return workspace->ports[i];
    return NULL;
}

static uint32_t checksum(struct batch_head head, struct slice frames) {
    uLong of_head = crc32_z(0, (const uint8_t *)&head + sizeof head.crc32, sizeof head - sizeof head.crc32);
    return htobe32((uint32_t)(frames.len ? crc32_z(of_head, frames.ptr, frames.len) : of_head));
}

void catalog_note_change(const Listing *listing, struct buf *changes) {
    frame_append_message(changes, FRAME_MESSAGE, listing);
}

void catalog_encode_changes(struct slice changes, int64_t heard_us, struct buf *out) {
    struct batch_head head = { .frames_bytes = htobe32(changes.len), .heard_us = htobe64(heard_us) };
    head.crc32 = checksum(head, changes);
    buf_append(out, slice_of(&head, sizeof head));
    buf_append(out, changes);
}

void catalog_encode(const struct catalog *catalog, int64_t heard_us, struct buf *out) {
    struct file_head head = { .version = htobe32(FILE_VERSION) };
    memcpy(head.magic, FILE_MAGIC, sizeof head.magic);
    buf_append(out, slice_of(&head, sizeof head));
    const struct map *maps[] = { &catalog->tenants, &catalog->tokens, &catalog->nodes, &catalog->workspaces,
                                 &catalog->routes };
    scoped(buf_free) struct buf all = { 0 };
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        MAP_FOREACH(entry, maps[i]) catalog_note_change(entry->value, &all);
    catalog_encode_changes(buf_slice(&all), heard_us, out);
}

/* False if what comes next is not a whole one. */
static bool take_batch(struct slice *bytes, struct slice *ret_frames, int64_t *ret_heard_us) {
    struct batch_head head;
    struct slice raw;
    if (!slice_take(bytes, sizeof head, &raw)) return false;
    memcpy(&head, raw.ptr, sizeof head);
    if (!slice_take(bytes, be32toh(head.frames_bytes), ret_frames) || head.crc32 != checksum(head, *ret_frames))
        return false;
    *ret_heard_us = (int64_t)be64toh(head.heard_us);
    return true;
}

static int apply_batch(struct slice frames, struct catalog *catalog, struct err *err) {
    while (frames.len > 0) {
        struct frame frame;
        struct slice whole;
        int rc = frame_parse(frames, MESSAGE_BYTES_MAX, &frame, err);
        if (rc <= 0) return rc < 0 ? -1 : err_set(err, ERR_DATA_LOSS, 0, "a listing's end is missing");
        scoped(drop_message) Listing *listing =
            message_unpack(&bothy__internal__v1__listing__descriptor, frame.body, err);
        if (!listing) return -1;
        catalog_apply(catalog, listing);
        slice_take(&frames, FRAME_HEAD_BYTES + frame.body.len, &whole);
    }
    return 0;
}

int catalog_decode(struct slice bytes, struct catalog *catalog, int64_t *ret_heard_us, struct err *err) {
    struct file_head head = { 0 };
    struct slice raw, frames;
    if (slice_take(&bytes, sizeof head, &raw)) memcpy(&head, raw.ptr, sizeof head);
    if (memcmp(head.magic, FILE_MAGIC, sizeof head.magic) != 0)
        return err_set(err, ERR_DATA_LOSS, 0, "it is not an edge's directory");
    if (be32toh(head.version) != FILE_VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "it has format version %u, and this edge reads version %d",
                       be32toh(head.version), FILE_VERSION);
    if (!take_batch(&bytes, &frames, ret_heard_us)) return err_set(err, ERR_DATA_LOSS, 0, "it is damaged or cut short");
    do {
        if (apply_batch(frames, catalog, err) == 0) continue;
        catalog_clear(catalog);
        return -1;
    } while (take_batch(&bytes, &frames, ret_heard_us));
    return 0;
}
