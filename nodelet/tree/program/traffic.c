#include "nodelet/tree/program/traffic.h"

#include "nodelet/tree/program/stock/memo.h"
#include "nodelet/tree/program/stock/stock.h"

#include <sys/param.h>

#define MEMO_PART_BYTES (256 * KIB)

typedef Bothy__Internal__V1__TreeTraffic Traffic;

struct traffic {
    struct channel *channel;
    struct buf memo;
};

/* With as much of the memo as has gathered. */
static int tell(struct traffic *traffic, Traffic message, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    message.memo = bytes_of_slice(slice_of(traffic->memo.ptr, MIN(traffic->memo.len, MEMO_PART_BYTES)));
    message_pack(&message, &packed);
    buf_consume(&traffic->memo, message.memo.len);
    return channel_send(traffic->channel, buf_slice(&packed), err);
}

static int hear(struct traffic *traffic, const Traffic **ret_message, struct err *err) {
    return channel_receive(traffic->channel, &bothy__internal__v1__tree_traffic__descriptor, ret_message, err);
}

static int hear_answer(struct traffic *traffic, const Traffic **ret_message, struct err *err) {
    int got = hear(traffic, ret_message, err);
    return got == 0 ? err_set(err, ERR_CANCELED, 0, "the nodelet has stopped sending") : got;
}

static int put_pack(void *traffic, const struct pack_id *id, struct slice pack, struct err *err) {
    Traffic message = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    message.pack_id = bytes_of_slice(slice_of(id, sizeof *id));
    message.pack = bytes_of_slice(pack);
    return tell(traffic, message, err);
}

static int get_pack(void *traffic, const struct pack_id *id, uint32_t offset, uint32_t length, struct slice *ret_bytes,
                    struct err *err) {
    Traffic message = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    const Traffic *answer;
    message.pack_id = bytes_of_slice(slice_of(id, sizeof *id));
    message.offset = offset;
    message.length = length;
    if (tell(traffic, message, err) < 0 || hear_answer(traffic, &answer, err) < 0) return -1;
    *ret_bytes = slice_of_bytes(answer->pack);
    return 0;
}

static int add_to_memo(void *ctx, struct slice bytes, struct err *err) {
    struct traffic *traffic = ctx;
    buf_append(&traffic->memo, bytes);
    while (traffic->memo.len >= MEMO_PART_BYTES)
        if (tell(traffic, (Traffic)BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT, err) < 0) return -1;
    return 0;
}

static int finish(struct traffic *traffic, int rc, const struct chunk *tree, struct err *err) {
    Traffic message = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    message.tree = bytes_of_slice(chunk_slice(tree));
    if (rc == 0) rc = tell(traffic, message, err);
    buf_free(&traffic->memo);
    return rc;
}

static struct depot depot_of(struct traffic *traffic) {
    return (struct depot){ put_pack, get_pack, { add_to_memo, traffic }, traffic };
}

int traffic_store(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err) {
    struct traffic traffic = { channel };
    struct depot depot = depot_of(&traffic);
    scoped(memo_free) struct memo memo = { 0 };
    const Traffic *message;
    for (int got; (got = hear(&traffic, &message, err)) != 0; buf_append(&memo.bytes, slice_of_bytes(message->memo)))
        if (got < 0) return -1;
    memo_index(&memo);
    struct chunk tree;
    return finish(&traffic, stock_store(job, cell->disk_fds[0], &memo, &depot, &tree, err), &tree, err);
}

int traffic_fetch(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err) {
    struct traffic traffic = { channel };
    struct depot depot = depot_of(&traffic);
    const Traffic *message;
    struct chunk tree;
    if (hear_answer(&traffic, &message, err) < 0) return -1;
    if (!chunk_parse(slice_of_bytes(message->tree), &tree))
        return err_set(err, ERR_DATA_LOSS, 0, "the head names no tree");
    return finish(&traffic, stock_fetch(job, cell->disk_fds[0], &cell->image, &tree, &depot, err), &tree, err);
}
