#include "tools/sdk/c/calls/content.h"

#include "proto/tree/path.h"
#include "proto/tree/reader.h"
#include "proto/tree/writer.h"
#include "tools/sdk/c/calls/descriptor.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define PART_BYTES (256 * KIB)
/* An archive holds files that their modes kept from others. */
#define ARCHIVE_MODE 0600

struct sender {
    struct bothy *client;
    struct bothy_source from;
    int own_fd;
    struct source source;
    bool ended;
    uint64_t done_bytes, total_bytes;
};

static void sender_free(struct sender *sender) {
    source_close(&sender->source);
    drop_fd(&sender->own_fd);
}

static int sender_open(struct sender *sender, const struct bothy_source *given, struct err *err) {
    struct bothy_source *from = &sender->from;
    if (options_read(from, given, err) < 0) return -1;
    if (from->path) {
        from->use_fd = true;
        from->fd = sender->own_fd = open(from->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
        if (from->fd < 0) return tree_path_fail(err, errno, "read", from->path);
    }
    struct stat status;
    if (!from->use_fd)
        sender->total_bytes = from->read ? 0 : from->data_size;
    else if (fstat(from->fd, &status) == 0 && S_ISREG(status.st_mode))
        sender->total_bytes = (uint64_t)(status.st_size - MIN(status.st_size, lseek(from->fd, 0, SEEK_CUR)));
    return 0;
}

/* Appends what can be had without turning the loop, if anything. */
static int read_part(struct sender *sender, struct buf *part, struct err *err) {
    const struct bothy_source *from = &sender->from;
    if (from->use_fd) {
        if (source_read(&sender->source, part, err) < 0) return -1;
        sender->ended = !sender->source.open;
        return 0;
    }
    if (from->read) {
        ptrdiff_t got = from->read(from->context, buf_reserve(part, PART_BYTES), PART_BYTES);
        if (got < 0 || (size_t)got > PART_BYTES)
            return err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the transfer");
        part->len += (size_t)got;
    } else if (sender->done_bytes < from->data_size) {
        buf_append(part, slice_of((const char *)from->data + sender->done_bytes,
                                  MIN(from->data_size - sender->done_bytes, PART_BYTES)));
    }
    sender->ended = part->len == 0;
    return 0;
}

static int send_all(struct sender *sender, struct err *err) {
    struct bothy *client = sender->client;
    struct call *call = client_call(client);
    if (sender->from.use_fd &&
        source_open(&sender->source, call_loop(call), sender->from.fd, sender->from.path ?: "the input", err) < 0)
        return -1;
    scoped(pool_free) struct pool pool = { 0 };
    scoped(buf_free) struct buf part = { 0 };
    void *request = request_message(&pool, method_request(call_method(call)));
    /* If the cluster has answered early, its answer says why. */
    while (!sender->ended && !call_peer_closed(call)) {
        bool has_room = call_has_room(call);
        if (has_room && read_part(sender, &part, err) < 0) return -1;
        if (part.len) {
            MEMBER(request, "content", ProtobufCBinaryData) = bytes_of_slice(buf_slice(&part));
            client_allow_usual(client);
            if (client_send(client, request, err) < 0) return -1;
            client_report_progress(client, sender->done_bytes += part.len, sender->total_bytes);
            buf_consume(&part, part.len);
        } else if (!sender->ended) {
            if (has_room) client_allow(client, WORK_UNBOUNDED); /* It is the source that is silent. */
            if (client_wait(client, err) < 0) return -1;
        }
    }
    client_allow_usual(client);
    /* Ctrl-C also ends a pipe's writer, and that end of the input must not pass for the whole. */
    return client_check_cancel(client, err);
}

void *content_send(struct bothy *client, enum method_id method, const void *request, const struct bothy_source *source,
                   struct bothy_error *error) {
    scoped(sender_free) struct sender sender = { .client = client, .own_fd = -1 };
    struct err err;
    bool sent = sender_open(&sender, source, &err) == 0 && client_begin(client, method, request, &err) == 0 &&
                send_all(&sender, &err) == 0;
    void *response = sent ? client_answer(client, &err) : NULL;
    client_end(client, response ? 0 : -1, &err, error);
    return response;
}

struct receiver {
    struct bothy *client;
    const void *request;
    struct bothy_sink to;
    struct tree_writer *writer; /* For a path. */
    struct received *received;
    uint64_t total_bytes;
};

static int write_file(struct receiver *receiver, struct slice bytes, bool more, struct err *err) {
    Bothy__V1__File file = BOTHY__V1__FILE__INIT;
    file.path = "content";
    file.mode = receiver->received->info ? receiver->received->info->mode : ARCHIVE_MODE;
    file.content = bytes_of_slice(bytes);
    file.more = more;
    return tree_writer_add(receiver->writer, &file, err);
}

static uint64_t range_bytes(const Bothy__V1__FileServiceReadRequest *request, uint64_t size_bytes) {
    uint64_t rest = size_bytes - MIN(size_bytes, request->offset_bytes);
    return request->length_bytes ? MIN(rest, request->length_bytes) : rest;
}

static int take_part(void *ctx, const void *response, struct err *err) {
    struct receiver *receiver = ctx;
    const struct bothy_sink *to = &receiver->to;
    const Bothy__V1__FileInfo *info = message_get_message(response, "info");
    if (info && !receiver->received->info) {
        receiver->received->info = message_clone(info);
        receiver->total_bytes = range_bytes(receiver->request, info->size_bytes);
    }
    struct slice bytes = slice_of_bytes(MEMBER(response, "content", ProtobufCBinaryData));
    if (bytes.len == 0) return 0;
    client_report_progress(receiver->client, receiver->received->content_bytes += bytes.len, receiver->total_bytes);
    if (to->path) return write_file(receiver, bytes, true, err);
    if (to->use_fd) return descriptor_write(receiver->client, to->fd, "cannot write the output", bytes, err);
    if (to->write(to->context, bytes.ptr, bytes.len) == 0) return 0;
    return err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the transfer");
}

static int receive_all(struct receiver *receiver, enum method_id method, struct err *err) {
    const struct bothy_sink *to = &receiver->to;
    if (to->path ? !to->path[0] : !to->use_fd && !to->write)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the sink is empty; give it a path, a descriptor or a callback");
    struct stat status;
    if (to->path && stat(to->path, &status) == 0 && S_ISDIR(status.st_mode))
        return err_set(err, ERR_IS_A_DIRECTORY, 0, "%.200s is a directory; name the file to write", to->path);
    if (to->path)
        receiver->writer = tree_writer_new(
            AT_FDCWD, &(struct tree_writer_options){ .placement = TREE_EXACT, .destination = to->path });
    if (client_begin(receiver->client, method, receiver->request, err) < 0 ||
        client_each(receiver->client, take_part, receiver, err) < 0)
        return -1;
    if (!to->path) return 0;
    return write_file(receiver, (struct slice){ 0 }, false, err) < 0 ? -1 : tree_writer_finish(receiver->writer, err);
}

int content_receive(struct bothy *client, enum method_id method, const void *request, const struct bothy_sink *sink,
                    struct received *received, struct bothy_error *error) {
    struct receiver receiver = { .client = client, .request = request, .received = received };
    struct err err;
    int rc = options_read(&receiver.to, sink, &err) < 0 ? -1 : receive_all(&receiver, method, &err);
    tree_writer_free(receiver.writer);
    return client_end(client, rc, &err, error);
}

void received_free(struct received *received) { message_free(take_ptr(&received->info)); }

const struct bothy_copied *content_download(struct bothy *client, enum method_id method, const void *request,
                                            const struct bothy_sink *sink, struct bothy_error *error) {
    scoped(received_free) struct received received = { 0 };
    return content_receive(client, method, request, sink, &received, error) < 0
               ? NULL
               : content_totals(0, received.content_bytes);
}

uint64_t content_measure(const struct bothy *client, const char *path) {
    struct tree_totals totals;
    struct err ignored;
    return client_wants_progress(client) && tree_measure(AT_FDCWD, path, &totals, &ignored) == 0 ? totals.content_bytes
                                                                                                 : 0;
}

static void describe_copied(struct pool *pool, const void *message, const void *response, void *item) {
    *(struct bothy_copied *)item =
        (struct bothy_copied){ MEMBER(message, "file_count", uint64_t), MEMBER(message, "content_bytes", uint64_t) };
}

const struct result_type copied_type = { sizeof(struct bothy_copied), describe_copied };

const struct bothy_copied *content_totals(uint64_t file_count, uint64_t content_bytes) {
    Bothy__V1__FileServiceUploadResponse totals = BOTHY__V1__FILE_SERVICE_UPLOAD_RESPONSE__INIT;
    totals.file_count = file_count;
    totals.content_bytes = content_bytes;
    return result_part(&totals, &copied_type);
}
