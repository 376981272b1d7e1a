#include "nodelet/keep/porter.h"

#include "nodelet/container/host/tool.h"
#include "proto/seal.h"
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
};

static int take_traffic(struct porter *porter, struct slice body, struct err *err) {
    scoped(drop_message) Traffic *message = message_unpack(&bothy__internal__v1__tree_traffic__descriptor, body, err);
    if (!message) return -1;
    buf_append(porter->memo,
               slice_of(message->memo.data, MIN(message->memo.len, PORTER_MEMO_BYTES_MAX - porter->memo->len)));
    (void)chunk_parse(slice_of_bytes(message->tree), &porter->tree);
    struct slice pack_id = slice_of_bytes(message->pack_id);
    if (!pack_id.len) return 0;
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
