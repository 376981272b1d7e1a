/* Files that come from the store to the pool, and leave it again. */
#include "nodelet/keep/trip.h"

#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/host/trash.h"
#include "nodelet/image/image.h"
#include "nodelet/keep/images.h"
#include "nodelet/keep/porter.h"
#include "nodelet/tree/launch.h"

/* btrfs reserves ahead, so a full disk's files would not fit a quota of the same size. */
#define QUOTA_SLACK_BYTES (64 * MIB)

static bool is_volume(const struct trip *trip) { return trip->courier.subject.kind == SUBJECT_KIND(VOLUME); }

bool trip_is_absent(const struct trip *trip) {
    return receipt_shows_absent(trip->receipt, trip->courier.pool, trip->path.text);
}

int trip_arrive(struct trip *trip, ProtobufCBinaryData seal, struct err *err) {
    struct subvolume_facts facts;
    Receipt receipt = BOTHY__INTERNAL__V1__RECEIPT__INIT;
    receipt.generation = trip->terms.generation;
    receipt.seal = seal;
    if (!receipt.generation) return receipt_write(trip, &receipt, err); /* A volume that has never moved. */
    scoped(drop_message) Look *look = courier_look(&trip->courier, err);
    if (!look) return -1;
    if (!look->commit) return receipt_write(trip, &receipt, err);
    scoped(drop_message) Head *head = courier_read_head(&trip->courier, look->commit->head, err);
    if (!head || subvolume_describe(trip->courier.pool->root_fd, trip->path.text, &facts, err) < 0) return -1;
    receipt.commit = look->commit;
    receipt.head = head;
    receipt.stand_in_uuid = facts.uuid;
    return receipt_write(trip, &receipt, err);
}

static int make_draft(const struct trip *trip, const char *path, uint64_t quota_bytes,
                      struct subvolume_facts *ret_facts, struct err *err) {
    const struct pool *pool = trip->courier.pool;
    if (trash_discard(pool, path, err) < 0 ||
        (is_volume(trip) ? subvolume_create_bare : subvolume_create)(pool->root_fd, path, err) < 0)
        return -1;
    scoped(drop_fd) int fd = subvolume_open(pool->root_fd, path, &ret_facts->id, err);
    return fd < 0 || subvolume_set_quota(fd, quota_bytes, err) < 0
               ? -1
               : subvolume_describe(pool->root_fd, path, ret_facts, err);
}

static int run_fetch(struct trip *trip, struct images *images, ProtobufCBinaryData tree, const char *path,
                     struct buf *memo, struct err *err) {
    struct tree_spec spec = { .job = { .disk_bytes = trip->terms.limit_bytes, .bare = is_volume(trip) } };
    if (!spec.job.bare) {
        const struct image_name *name = &trip->terms.image;
        const struct image *image =
            image_fetch(&trip->courier, name, err) < 0 ? NULL : images_get(images, name->digest, err);
        if (!image) return -1;
        spec.layers = (const char *const *)image->layers;
        spec.job.layer_count = (uint32_t)image->layer_count;
        text_copy(spec.job.hostname, trip->terms.hostname);
    }
    struct subvolume_facts facts;
    if (make_draft(trip, path, TREE_EXPANSION_MAX * trip->terms.limit_bytes + QUOTA_SLACK_BYTES, &facts, err) < 0)
        return -1;
    spec.disk_fds[0] = pool_mount_subvolume(trip->courier.pool, facts.id, err);
    return porter_fetch(&trip->courier, spec, tree, memo, err) < 0 ? -1 : pool_flush(trip->courier.pool, err);
}

static int fetch_into(struct trip *trip, ProtobufCBinaryData tree, const char *path, struct buf *memo,
                      struct err *err) {
    struct images *images = images_new(trip->courier.images->dir, trip->courier.images->cache_dir);
    int rc = run_fetch(trip, images, tree, path, memo, err);
    images_free(images);
    if (rc == 0) return 0;
    (void)subvolume_destroy(trip->courier.pool->root_fd, path, &(struct err){ 0 });
    return err_wrap(err, "cannot fetch its files from the store");
}

int trip_fetch_snapshot(struct trip *trip, ProtobufCBinaryData tree, const char *path, struct err *err) {
    scoped(buf_free) struct buf memo = { 0 };
    return fetch_into(trip, tree, path, &memo, err);
}

static int swap_in(struct trip *trip, const char *draft, const Receipt *receipt, struct err *err) {
    const struct pool *pool = trip->courier.pool;
    if (pool_commit(pool, err) < 0 || receipt_write(trip, receipt, err) < 0 ||
        subvolume_exchange(pool->root_fd, draft, trip->path.text, err) < 0 || pool_commit(pool, err) < 0)
        return -1;
    return trash_discard(pool, draft, err);
}

int trip_fetch(struct trip *trip, struct err *err) {
    if (!trip_is_absent(trip)) return 0;
    int root_fd = trip->courier.pool->root_fd;
    struct pool_path draft = pool_path(POOL_MOMENTS, trip->courier.subject.id);
    scoped(buf_free) struct buf memo = { 0 };
    struct subvolume_facts facts;
    Receipt receipt = *trip->receipt;
    if (fetch_into(trip, receipt.head->trees[0], draft.text, &memo, err) < 0) return -1;
    scoped(drop_fd) int fd = subvolume_open(root_fd, draft.text, &facts.id, err);
    /* A disk's is set when its container starts. */
    if (fd < 0 || (is_volume(trip) && subvolume_set_quota(fd, trip->terms.limit_bytes, err) < 0) ||
        subvolume_describe(root_fd, draft.text, &facts, err) < 0)
        return -1;
    receipt_write_memo(trip, receipt.head->trees[0], buf_slice(&memo));
    receipt.uuid = facts.uuid;
    receipt.transaction = facts.last_change;
    return swap_in(trip, draft.text, &receipt, err);
}

int trip_evict(struct trip *trip, uint64_t charged_bytes, struct err *err) {
    if (trip_is_absent(trip)) return 0;
    const struct pool *pool = trip->courier.pool;
    struct pool_path draft = pool_path(POOL_MOMENTS, trip->courier.subject.id);
    struct subvolume_facts disk, stand_in;
    Receipt receipt = *trip->receipt;
    if (pool_flush(pool, err) < 0 || subvolume_describe(pool->root_fd, trip->path.text, &disk, err) < 0) return -1;
    if (trip->is_unsure || !receipt.head || !text_equal(disk.uuid, receipt.uuid) ||
        disk.last_change != receipt.transaction)
        return err_set(err, ERR_ABORTED, 0, "it has changed since it was stored");
    /* The scheduler's word that the store still has it. */
    scoped(drop_message) Look *look = courier_look(&trip->courier, err);
    if (!look) return -1;
    if ((trip->is_unsure = !look->commit || !message_equal(look->commit, receipt.commit)))
        return err_set(err, ERR_ABORTED, 0, "the store has another head for it");
    if (make_draft(trip, draft.text, QUOTA_SLACK_BYTES, &stand_in, err) < 0) return -1;
    Head head = *receipt.head;
    head.charged_bytes = charged_bytes;
    receipt.head = &head;
    receipt.stand_in_uuid = stand_in.uuid;
    (void)unlinkat(pool->root_fd, pool_path(POOL_MEMOS, trip->courier.subject.id).text, 0);
    return swap_in(trip, draft.text, &receipt, err);
}
