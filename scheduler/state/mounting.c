#include "scheduler/state/mounting.h"

#include "scheduler/state/volume.h"

static bool is_within(const char *path, const char *directory) {
    const char *rest = text_after(path, directory);
    return rest && (!*rest || *rest == '/');
}

/* With one slash before each component, and none after the last. `out` has room for the longest. */
static int tidy_path(const char *path, char *out, struct err *err) {
    if (path[0] != '/' || strlen(path) > MOUNT_PATH_BYTES_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.80s\" cannot be a mount's path; give an absolute one of at most %d bytes, such as /data",
                       path, MOUNT_PATH_BYTES_MAX);
    char *end = out;
    for (const char *at = path; *(at += strspn(at, "/"));) {
        size_t len = strcspn(at, "/");
        if (len <= 2 && strspn(at, ".") == len)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "give the mount's path %.80s without . or ..", path);
        *end++ = '/';
        end = mempcpy(end, at, len);
        at += len;
    }
    *end = '\0';
    if (*out && !is_within(out, "/proc") && !is_within(out, "/sys") && !is_within(out, "/dev")) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "nothing can be mounted at %.80s; choose a directory outside /proc, /sys and /dev, such as /data",
                   path);
}

void mounting_keep(struct mounting *mounting, Attachment *attachment) {
    size_t i = mounting->count++;
    for (; i > 0 && strcmp(mounting->list[i - 1]->mount->path, attachment->mount->path) > 0; i--)
        mounting->list[i] = mounting->list[i - 1];
    mounting->list[i] = attachment;
}

static int check_beside_own(const struct mounting *mounting, const Placement *holder, const Attachment *added,
                            struct err *err) {
    for (size_t i = 0; i < mounting->count; i++) {
        const Attachment *other = mounting->list[i];
        if (text_equal(other->volume->name, added->volume->name))
            return err_set(err, ERR_ALREADY_EXISTS, 0, "%s is mounted already, at %.200s; it can be in one place",
                           other->volume->name, other->mount->path);
        if (text_equal(other->mount->path, added->mount->path))
            return err_set(err, ERR_ALREADY_EXISTS, 0, "%s is mounted at %.200s; choose another path",
                           other->volume->name, other->mount->path);
    }
    for (size_t i = 0; i < holder->n_attachments; i++)
        if (is_within(holder->attachments[i]->mount->path, added->mount->path))
            return err_set(err, ERR_FAILED_PRECONDITION, 0, "that would hide %s at %.200s; detach that first",
                           holder->attachments[i]->volume->name, holder->attachments[i]->mount->path);
    return 0;
}

static int check_sharing(const struct state *state, const Attachment *added, struct err *err) {
    const Volume *volume = added->volume;
    const struct map_entry *user = map_next(&state->volume_users, state_key(volume->id, "").text, NULL);
    if (volume->cache || !user) return 0;
    /* A writer is alone, so the first speaks for all. */
    bool read_only = ((const Attachment *)user->value)->mount->read_only;
    if (read_only && added->mount->read_only) return 0;
    (void)volume_check_unused(state, volume, err);
    return err_wrap(err, "a volume has one writer or many readers");
}

static int note_node(struct mounting *mounting, const struct state *state, const Placement *holder,
                     const Volume *volume, struct err *err) {
    const struct node *node = map_get(&state->nodes, volume->node);
    if (volume->cache && !mounting->preferred) mounting->preferred = node;
    if (volume->cache || !volume->node[0]) return 0;
    const char *needed = mounting->required ? mounting->required->name : holder->node;
    if (needed[0] && !text_equal(needed, volume->node))
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "the volume %s is on the node %s, and %s on %s; make a new workspace with this volume instead",
                       volume->name, volume->node, holder->node[0] ? "the workspace is" : "another is", needed);
    if ((mounting->required = node)) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the volume %s is on the node %s, which is not in the cluster",
                   volume->name, volume->node);
}

/* Fills in the item's volume: one that exists, or a cache to be made. */
static int find_volume(struct mounting *mounting, struct mounting_item *item, const struct state *state,
                       const Placement *holder, const Mount *mount, struct err *err) {
    if (!mount->volume[0] == !mount->cache[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a mount names a `volume` or a `cache`; give one of the two");
    bool cache = mount->cache[0];
    const char *name = cache ? mount->cache : mount->volume;
    const StoredVolume *stored = volume_find(state, holder->tenant, holder->project, name, err);
    if (!stored && !cache) return -1;
    if (stored && !stored->volume->cache == cache)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is a %s; mount it as one", name, cache ? "volume" : "cache");
    item->attachment.fresh = !stored || !stored->made;
    if (stored) {
        item->attachment.generation = stored->generation;
        item->volume = *stored->volume;
        text_copy(item->id, item->volume.id);
        return 0;
    }
    mounting->new_count++;
    item->volume.id = item->id;
    item->volume.name = (char *)name;
    item->volume.tenant = holder->tenant;
    item->volume.project = holder->project;
    item->volume.cache = true;
    item->volume.create_time = &mounting->now;
    return volume_complete(&item->volume, err);
}

int mounting_add(struct mounting *mounting, const struct state *state, const Placement *holder, const Mount *mount,
                 const char *spare_id, struct err *err) {
    if (mounting->count == MOUNTS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "there can be at most %d mounts; use fewer", MOUNTS_MAX);
    struct mounting_item *item = &mounting->items[mounting->count];
    *item = (struct mounting_item){ .attachment = BOTHY__INTERNAL__V1__ATTACHMENT__INIT,
                                    .mount = BOTHY__V1__MOUNT__INIT,
                                    .volume = BOTHY__V1__VOLUME__INIT };
    text_copy(item->id, spare_id);
    if (tidy_path(mount->path, item->path, err) < 0 || find_volume(mounting, item, state, holder, mount, err) < 0)
        return -1;
    item->mount.path = item->path;
    item->mount.read_only = mount->read_only;
    *(item->volume.cache ? &item->mount.cache : &item->mount.volume) = item->volume.name;
    item->attachment.mount = &item->mount;
    item->attachment.volume = &item->volume;
    if (check_beside_own(mounting, holder, &item->attachment, err) < 0 ||
        check_sharing(state, &item->attachment, err) < 0 || note_node(mounting, state, holder, &item->volume, err) < 0)
        return -1;
    mounting_keep(mounting, &item->attachment);
    return 0;
}

void mounting_commit(struct mounting *mounting, struct state *state, Placement *holder) {
    for (size_t i = 0; i < mounting->count; i++) {
        struct mounting_item *item = &mounting->items[i];
        if (!item->attachment.volume) continue; /* It was kept. */
        volume_settle_on(state, state_get(state, KIND_VOLUME, item->id) ?: volume_create(state, &item->volume),
                         holder->node);
        VolumeStatus *status = map_get(&state_node(state, holder->node)->volume_statuses, item->id);
        if (status) status->handed_over = false; /* Until its node has said so anew. */
        /* That freed what the item had borrowed. */
        item->volume = *((const StoredVolume *)state_get(state, KIND_VOLUME, item->id))->volume;
        item->volume.used_bytes = 0;
        *(item->volume.cache ? &item->mount.cache : &item->mount.volume) = item->volume.name;
    }
    holder->n_attachments = mounting->count;
    holder->attachments = mounting->list;
}

bool mounting_has(const Placement *placement, const Mount *mount) {
    char path[MOUNT_PATH_BYTES_MAX + 1];
    struct err bad;
    if (tidy_path(mount->path, path, &bad) < 0) return false;
    for (size_t i = 0; i < placement->n_attachments; i++) {
        const Attachment *had = placement->attachments[i];
        const char *name = had->volume->cache ? mount->cache : mount->volume;
        if (text_equal(had->mount->path, path) && !had->mount->read_only == !mount->read_only &&
            (text_equal(name, had->volume->name) || text_equal(name, had->volume->id)))
            return true;
    }
    return false;
}
