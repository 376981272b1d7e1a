#include "nodelet/keep/trip.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "nodelet/container/host/stamp.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/keep/porter.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define RECEIPT_KIND "bothy-receipt"
#define MEMO_KIND "bothy-memo" /* Then the tree's chunk, and the memo. */

Receipt *receipt_read(const struct pool *pool, const char *id, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    if (stamp_read(pool->root_fd, pool_path(POOL_RECEIPTS, id).text, RECEIPT_KIND, &bytes, err) < 0 &&
        err->reason != ERR_FILE_NOT_FOUND)
        return NULL;
    scoped(drop_message) Receipt *receipt =
        message_unpack(&bothy__internal__v1__receipt__descriptor, buf_slice(&bytes), err);
    if (!receipt ||
        (receipt->commit ? receipt->head && receipt->head->n_trees : !receipt->head && !receipt->stand_in_uuid[0]))
        return take_ptr(&receipt);
    err_set(err, ERR_MALFORMED, 0, "it is not whole");
    return NULL;
}

int receipt_write(struct trip *trip, const Receipt *receipt, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    message_pack(receipt, &bytes);
    if (stamp_write(trip->courier.pool->root_fd, pool_path(POOL_RECEIPTS, trip->courier.subject.id).text, RECEIPT_KIND,
                    buf_slice(&bytes), err) < 0)
        return -1;
    scoped(drop_message) Receipt *old = trip->receipt;
    trip->receipt = message_clone(receipt);
    return 0;
}

/* One that cannot be examined counts as absent, or a stand-in might be stored in the place of the files. */
bool receipt_shows_absent(const Receipt *receipt, const struct pool *pool, const char *path) {
    struct subvolume_facts facts;
    return receipt->stand_in_uuid[0] && (subvolume_describe(pool->root_fd, path, &facts, &(struct err){ 0 }) < 0 ||
                                         text_equal(facts.uuid, receipt->stand_in_uuid));
}

void receipt_read_memo(const struct trip *trip, ProtobufCBinaryData tree, struct buf *out) {
    struct err err;
    bool fits = fs_read(trip->courier.pool->root_fd, pool_path(POOL_MEMOS, trip->courier.subject.id).text,
                        PORTER_MEMO_BYTES_MAX + KIB, out, &err) == 0 &&
                stamp_take(out, MEMO_KIND, &err) == 0 &&
                slice_equal(slice_of(out->ptr, MIN(out->len, sizeof(struct chunk))), slice_of_bytes(tree));
    buf_consume(out, fits ? tree.len : out->len);
}

void receipt_write_memo(const struct trip *trip, ProtobufCBinaryData tree, struct slice memo) {
    scoped(buf_free) struct buf bytes = { 0 };
    struct err err;
    buf_append(&bytes, slice_of_bytes(tree));
    buf_append(&bytes, memo);
    if (stamp_write(trip->courier.pool->root_fd, pool_path(POOL_MEMOS, trip->courier.subject.id).text, MEMO_KIND,
                    buf_slice(&bytes), &err) < 0)
        log_warn("all of %s will be sent to the store next time: %s", trip->courier.subject.id, err.text);
}

void receipt_share_memo(const struct pool *pool, const char *origin_id, const char *fork_id) {
    if (linkat(pool->root_fd, pool_path(POOL_MEMOS, origin_id).text, pool->root_fd, pool_path(POOL_MEMOS, fork_id).text,
               0) < 0 &&
        errno != ENOENT && errno != EEXIST)
        log_warn("all of %s will be sent to the store: %s", fork_id, strerrordesc_np(errno));
}
