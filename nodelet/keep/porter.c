#include "nodelet/keep/porter.h"

#include "common/base/text.h"
#include "common/digest/digest.h"
#include "nodelet/container/host/tool.h"
#include "nodelet/image/cache.h"
#include "proto/seal.h"
#include "proto/tree/blob.h"
#include "proto/wire/frame.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>

#include <poll.h>

#define CANCEL_LOOK_MS 100
#define EXIT_WAIT_MS 10000
#define FRAME_BYTES_MAX (PACK_BYTES_MAX + MIB)

typedef Bothy__Internal__V1__TreeTraffic Traffic;

struct porter {
    struct courier *courier;
    const struct tree_job *job;
    int fd;
    struct buf in, out;
    struct buf *memo;
    struct chunk tree;
    bool is_silent; /* It hung up without a result. */

    const Bothy__Internal__V1__StoredBlob *blob; /* NULL unless it unpacks that, or once all has been read. */
    uint32_t next_part;
    struct hasher hasher;
};

static int read_part(struct porter *porter, struct buf *bytes, struct err *err) {
    const Bothy__Internal__V1__StoredBlob *blob = porter->blob;
    if (porter->next_part < blob_part_count(blob->size_bytes)) {
        struct pack_id id = blob_part_id(blob->id.data, porter->next_part++);
        if (courier_get(porter->courier, slice_of(&id, sizeof id), 0, BLOB_PART_BYTES, bytes, err) < 0) return -1;
        hasher_add(&porter->hasher, buf_slice(bytes));
    }
    if (porter->next_part < blob_part_count(blob->size_bytes)) return 0;
    porter->blob = NULL;
    if (text_equal(hasher_finish(&porter->hasher).text, blob->name)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "what the store has of it is damaged; restore the store from a backup");
}

static int feed(struct porter *porter, struct err *err) {
    if (cache_free_bytes(porter->courier->images->cache_dir) < CACHE_RESERVE_BYTES)
        return err_set(err, ERR_NO_CAPACITY, 0, "the node has no room for it; try again later, or ask the operator");
    if (!porter->blob || porter->out.len) return 0;
    scoped(buf_free) struct buf bytes = { 0 };
    if (read_part(porter, &bytes, err) < 0) return -1;
    Traffic message = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    message.pack = bytes_of_slice(buf_slice(&bytes));
    frame_append_message(&porter->out, FRAME_MESSAGE, &message);
    if (!porter->blob) frame_append(&porter->out, FRAME_FINISH, slice_of(NULL, 0));
    return 0;
}

static int take_traffic(struct porter *porter, struct slice body, struct err *err) {
    scoped(drop_message) Traffic *message = message_unpack(&bothy__internal__v1__tree_traffic__descriptor, body, err);
    if (!message) return -1;
    buf_append(porter->memo,
               slice_of(message->memo.data, MIN(message->memo.len, PORTER_MEMO_BYTES_MAX - porter->memo->len)));
    (void)chunk_parse(slice_of_bytes(message->tree), &porter->tree);
    struct slice pack_id = slice_of_bytes(message->pack_id);
    if (!pack_id.len || porter->job->task == TREE_UNPACK) return 0;
    if (porter->job->task == TREE_STORE)
        return courier_put(porter->courier, pack_id, slice_of_bytes(message->pack), err);
    scoped(buf_free) struct buf bytes = { 0 };
    if (porter->out.len) return err_set(err, ERR_INTERNAL, 0, "bothy-tree has asked out of turn");
    if (courier_get(porter->courier, pack_id, message->offset, message->length, &bytes, err) < 0) return -1;
    Traffic answer = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    answer.pack = bytes_of_slice(buf_slice(&bytes));
    frame_append_message(&porter->out, FRAME_MESSAGE, &answer);
    return 0;
}

static int move_bytes(struct porter *porter, struct err *err) {
    if (porter->job->task == TREE_UNPACK && feed(porter, err) < 0) return -1;
    (void)poll(&(struct pollfd){ porter->fd, (short)(POLLIN | (porter->out.len ? POLLOUT : 0)) }, 1, CANCEL_LOOK_MS);
    ssize_t sent =
        porter->out.len ? send(porter->fd, porter->out.ptr, porter->out.len, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (sent > 0) buf_consume(&porter->out, (size_t)sent);
    ssize_t got = recv(porter->fd, buf_reserve(&porter->in, MIB), MIB, MSG_DONTWAIT);
    if (got > 0) porter->in.len += (size_t)got;
    porter->is_silent = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    return porter->is_silent ? -1 : thread_check(err);
}

static int converse(struct porter *porter, struct err *err) {
    for (struct frame frame;;) {
        int found = frame_parse(buf_slice(&porter->in), FRAME_BYTES_MAX, &frame, err);
        if (found < 0 || (!found && move_bytes(porter, err) < 0)) return -1;
        if (!found) continue;
        if (frame.type == FRAME_CLOSE) {
            scoped(drop_message) void *result =
                message_unpack(&bothy__internal__v1__call_result__descriptor, frame.body, err);
            return result ? call_result_to_err(result, err) : -1;
        }
        if (take_traffic(porter, frame.body, err) < 0) return -1;
        buf_consume(&porter->in, FRAME_HEAD_BYTES + frame.body.len);
    }
}

static int run(struct porter *porter, struct tree_spec *spec, struct err *err) {
    struct tree_process process;
    spec->job.disk_count = 1;
    porter->job = &spec->job;
    int rc = spec->disk_fds[0] < 0 ? -1 : tree_launch(spec, &process, err);
    drop_fd(&spec->disk_fds[0]);
    if (rc == 0) {
        porter->fd = process.stream_fd;
        rc = converse(porter, err);
        if (!porter->is_silent) drop_fd(&process.control_fd); /* Which would otherwise hide why it is dying. */
        int wait_status = tool_finish(process.pid, EXIT_WAIT_MS);
        if (porter->is_silent) rc = tree_explain_silence(&spec->job, wait_status, err);
        drop_fd(&process.control_fd);
        drop_fd(&process.stream_fd);
    }
    buf_free(&porter->in);
    buf_free(&porter->out);
    return rc;
}

int porter_store(struct courier *courier, struct tree_spec spec, const struct slice known_memos[2],
                 struct chunk *ret_tree, struct buf *memo, struct err *err) {
    struct porter porter = { .courier = courier, .memo = memo };
    Traffic message = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    for (size_t i = 0; i < 2; i++) {
        for (struct slice rest = known_memos[i], part; rest.len && slice_take(&rest, MIN(rest.len, MIB), &part);) {
            message.memo = bytes_of_slice(part);
            frame_append_message(&porter.out, FRAME_MESSAGE, &message);
        }
        if (known_memos[i].len >= PORTER_MEMO_BYTES_MAX) break; /* It ends inside a record. */
    }
    frame_append(&porter.out, FRAME_FINISH, slice_of(NULL, 0));
    spec.job.task = TREE_STORE;
    spec.job.pack_prefix = seal_pack_id(courier->subject.id, courier->subject.generation);
    if (run(&porter, &spec, err) < 0) return -1;
    *ret_tree = porter.tree;
    return porter.tree.stored_bytes ? 0 : err_set(err, ERR_INTERNAL, 0, "bothy-tree has named no tree");
}

int porter_fetch(struct courier *courier, struct tree_spec spec, ProtobufCBinaryData tree, struct buf *memo,
                 struct err *err) {
    struct porter porter = { .courier = courier, .memo = memo };
    Traffic message = BOTHY__INTERNAL__V1__TREE_TRAFFIC__INIT;
    message.tree = tree;
    frame_append_message(&porter.out, FRAME_MESSAGE, &message);
    spec.job.task = TREE_FETCH;
    return run(&porter, &spec, err);
}

int porter_unpack(struct courier *courier, struct tree_spec spec, const Bothy__Internal__V1__StoredBlob *blob,
                  struct err *err) {
    scoped(buf_free) struct buf unused = { 0 };
    struct porter porter = { .courier = courier, .memo = &unused, .blob = blob };
    spec.job.task = TREE_UNPACK;
    int rc = run(&porter, &spec, err);
    /* What the program said counts only for the bytes that the digest names. */
    for (bool reads = rc == 0 || err->reason == ERR_BAD_ARCHIVE; reads && porter.blob; buf_consume(&unused, unused.len))
        if (!(reads = read_part(&porter, &unused, err) == 0)) rc = -1;
    hasher_free(&porter.hasher);
    return rc;
}
