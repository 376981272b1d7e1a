#include "scheduler/builds/blobs.h"

#include "common/base/clock.h"
#include "common/crypto.h"
#include "common/digest/digest.h"
#include "common/thread.h"
#include "proto/tree/blob.h"
#include "scheduler/api/waiter.h"
#include "scheduler/saving/collector.h"
#include "scheduler/state/retention.h"
#include "scheduler/state/tenancy.h"

#include <sys/param.h>

#define PIECE_BYTES (128 * KIB)
#define BUSY_RETRY_MS 200

/* What a reader and a writer share. While there is a thread, it alone touches the part and the hasher. */
struct transfer {
    struct scheduler *scheduler;
    char tenant[NAME_CHARS_MAX + 1];
    uint8_t id[BLOB_ID_BYTES];
    uint64_t size_bytes;
    uint32_t next_index;
    struct buf part;
    struct hasher hasher;
    struct thread *thread;
    struct err failure;
    loop_fn *wake; /* NULL once its holder has let go. */
    void *ctx;
};

static int transfer_begin(struct transfer *transfer, struct scheduler *scheduler, const char *tenant, struct err *err) {
    struct account *account = state_account(&scheduler->state, tenant);
    if (scheduler->transfer_count >= BLOB_TRANSFERS_MAX || account->transfer_count >= BLOB_TRANSFERS_PER_TENANT_MAX) {
        err_set(err, ERR_RATE_LIMITED, 0, "too many blobs are being sent or read at once; try again");
        err->retry_after_ms = BUSY_RETRY_MS;
        return -1;
    }
    scheduler->transfer_count++;
    account->transfer_count++;
    transfer->scheduler = scheduler;
    text_copy(transfer->tenant, tenant);
    return 0;
}

/* It is first in what was allocated. */
static void transfer_free(struct transfer *transfer) {
    transfer->wake = NULL;
    if (transfer->thread) return thread_cancel(transfer->thread);
    transfer->scheduler->transfer_count--;
    state_account(&transfer->scheduler->state, transfer->tenant)->transfer_count--;
    buf_free(&transfer->part);
    hasher_free(&transfer->hasher);
    free(transfer);
}

static void on_part_moved(void *ctx, const struct err *err) {
    struct transfer *transfer = ctx;
    transfer->thread = NULL;
    transfer->next_index++;
    if (err) transfer->failure = *err;
    transfer->wake ? transfer->wake(transfer->ctx) : transfer_free(transfer);
}

static void move_part(struct transfer *transfer, thread_fn *run) {
    transfer->thread = thread_start(transfer->scheduler->loop, run, on_part_moved, transfer);
}

static char *part_name(const struct transfer *transfer) {
    struct pack_id id = blob_part_id(transfer->id, transfer->next_index);
    return collector_pack_name(transfer->tenant, &id);
}

void blobs_stop(struct scheduler *scheduler) {
    while (scheduler->transfer_count) loop_turn(scheduler->loop);
}

/* ---- Reading ---- */

struct blob_reader {
    struct transfer transfer;
    struct digest digest;
};

static int read_part(void *ctx, struct err *err) {
    struct blob_reader *reader = ctx;
    struct transfer *transfer = &reader->transfer;
    scoped(drop_mem) char *name = part_name(transfer);
    if (store_get(transfer->scheduler->store, name, 0, BLOB_PART_BYTES, &transfer->part, err) < 0 &&
        err->reason != ERR_FILE_NOT_FOUND)
        return -1;
    hasher_add(&transfer->hasher, buf_slice(&transfer->part));
    bool is_last = transfer->next_index + 1 == blob_part_count(transfer->size_bytes);
    if (transfer->part.len == blob_part_bytes(transfer->size_bytes, transfer->next_index) &&
        (!is_last || text_equal(hasher_finish(&transfer->hasher).text, reader->digest.text)))
        return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "what the store has of %s is damaged; upload it, or build it with no cache",
                   reader->digest.text);
}

struct blob_reader *blob_reader_new(struct scheduler *scheduler, const char *tenant, const char *digest, loop_fn *wake,
                                    void *ctx, struct err *err) {
    const StoredBlob *blob = retention_find_blob(&scheduler->state, tenant, digest, err);
    if (!blob) return NULL;
    scoped(drop_mem) struct blob_reader *reader = mem_new(struct blob_reader);
    reader->transfer = (struct transfer){ .size_bytes = blob->size_bytes, .wake = wake, .ctx = ctx };
    memcpy(reader->transfer.id, blob->id.data, BLOB_ID_BYTES);
    text_copy(reader->digest.text, digest);
    return transfer_begin(&reader->transfer, scheduler, tenant, err) < 0 ? NULL : take_ptr(&reader);
}

enum call_event blob_reader_next(struct blob_reader *reader, struct slice *ret_bytes, struct err *err) {
    struct transfer *transfer = &reader->transfer;
    if (transfer->thread) return CALL_WAIT;
    if (transfer->failure.reason) return *err = transfer->failure, CALL_FAILED;
    if (transfer->part.len) {
        *ret_bytes = slice_of(transfer->part.ptr, MIN(transfer->part.len, PIECE_BYTES));
        buf_consume(&transfer->part, ret_bytes->len);
        return CALL_MESSAGE;
    }
    if (transfer->next_index == blob_part_count(transfer->size_bytes)) return CALL_DONE;
    move_part(transfer, read_part);
    return CALL_WAIT;
}

void blob_reader_free(struct blob_reader *reader) {
    if (reader) transfer_free(&reader->transfer);
}

struct download {
    struct call *call;
    struct blob_reader *reader;
    struct timer *stall;
};

static const struct err stalled = { ERR_CLIENT_TOO_SLOW, "the blob stood still for a minute; keep the stream moving" };

static void end_download(struct download *download, const struct err *err) {
    call_close(download->call, err);
    blob_reader_free(download->reader);
    timer_free(download->stall);
    free(download);
}

static void on_download_stalled(void *download) { end_download(download, &stalled); }

static void send_pieces(void *ctx) {
    struct download *download = ctx;
    Bothy__V1__BlobServiceReadResponse response = BOTHY__V1__BLOB_SERVICE_READ_RESPONSE__INIT;
    response.size_bytes = download->reader->transfer.size_bytes;
    struct slice bytes;
    struct err err;
    enum call_event event = CALL_WAIT;
    if (call_peer_closed(download->call)) return end_download(download, NULL);
    while (call_has_room(download->call) &&
           (event = blob_reader_next(download->reader, &bytes, &err)) == CALL_MESSAGE) {
        response.content = bytes_of_slice(bytes);
        call_send(download->call, &response);
    }
    if (event == CALL_DONE || event == CALL_FAILED) return end_download(download, event == CALL_DONE ? NULL : &err);
    timer_start(download->stall, BLOB_STALL_MS_MAX);
}

void blobs_handle_read(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct download *download = mem_new(struct download);
    struct err err;
    *download = (struct download){ call,
                                   blob_reader_new(scheduler, call_header(call)->tenant,
                                                   message_get_string(request, "digest"), send_pieces, download, &err),
                                   timer_new(scheduler->loop, on_download_stalled, download) };
    download->reader ? call_watch(call, send_pieces, download) : end_download(download, &err);
}

/* ---- Writing ---- */

struct upload {
    struct transfer transfer;
    struct call *call;
    struct buf gathered; /* For the next part. */
    bool has_all;
    struct timer *stall;
};

static int write_part(void *ctx, struct err *err) {
    struct transfer *transfer = ctx;
    scoped(drop_mem) char *name = part_name(transfer);
    hasher_add(&transfer->hasher, buf_slice(&transfer->part));
    return store_put(transfer->scheduler->store, name, buf_slice(&transfer->part), STORE_REPLACE, err);
}

static int begin_part(struct upload *upload, struct err *err) {
    struct transfer *transfer = &upload->transfer;
    struct buf full = upload->gathered;
    upload->gathered = transfer->part;
    buf_consume(&upload->gathered, upload->gathered.len);
    size_t len = MIN(full.len, BLOB_PART_BYTES);
    buf_append(&upload->gathered, slice_of(full.ptr + len, full.len - len));
    transfer->part = full;
    transfer->size_bytes += transfer->part.len = len;
    if (transfer->size_bytes > BLOB_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "a blob is at most %s; send less", text_size(BLOB_BYTES_MAX).text);
    if (tenancy_admit_bytes(&transfer->scheduler->state, transfer->tenant, transfer->size_bytes, err) < 0) return -1;
    move_part(transfer, write_part);
    return 0;
}

/* The new parts replace those of the same digest, so sending a blob again repairs it. */
static const StoredBlob *record(struct transfer *transfer, struct err *err) {
    struct state *state = &transfer->scheduler->state;
    if (tenancy_admit_bytes(state, transfer->tenant, transfer->size_bytes, err) < 0) return NULL;
    if (state_account(state, transfer->tenant)->counts[KIND_BLOB] >= BLOBS_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d blobs; delete some builds", BLOBS_MAX);
        return NULL;
    }
    struct digest digest = hasher_finish(&transfer->hasher);
    StoredBlob blob = BOTHY__INTERNAL__V1__STORED_BLOB__INIT;
    blob.tenant = transfer->tenant;
    blob.name = digest.text;
    blob.size_bytes = transfer->size_bytes;
    blob.id = (ProtobufCBinaryData){ BLOB_ID_BYTES, transfer->id };
    retention_want(state, blob.tenant, blob.name, clock_wall_us());
    return state_put(state, KIND_BLOB, &blob);
}

static int commit(struct upload *upload, struct err *err) {
    struct transfer *transfer = &upload->transfer;
    const StoredBlob *blob = record(transfer, err);
    if (!blob) return -1;
    Bothy__V1__BlobServiceCreateResponse response = BOTHY__V1__BLOB_SERVICE_CREATE_RESPONSE__INIT;
    response.digest = blob->name;
    response.size_bytes = blob->size_bytes;
    call_watch(upload->call, NULL, NULL);
    waiter_reply_when_saved(transfer->scheduler, take_ptr(&upload->call), &response);
    return 1;
}

/* 1 when it is stored, 0 to wait, or -1. */
static int advance_upload(struct upload *upload, struct err *err) {
    struct transfer *transfer = &upload->transfer;
    if (call_peer_closed(upload->call)) return err_set(err, ERR_CANCELED, 0, "the call was cancelled");
    if (transfer->failure.reason) return *err = transfer->failure, -1;
    for (;;) {
        bool is_due = upload->gathered.len >= (upload->has_all ? 1 : BLOB_PART_BYTES);
        if ((is_due || upload->has_all) && transfer->thread) return 0;
        if (is_due && begin_part(upload, err) < 0) return -1;
        if (is_due) continue;
        if (upload->has_all) return commit(upload, err);
        const Bothy__V1__BlobServiceCreateRequest *request;
        enum call_event event = call_receive(upload->call, &request, err);
        if (event == CALL_WAIT || event == CALL_FAILED) return event == CALL_WAIT ? 0 : -1;
        if (!(upload->has_all = event == CALL_DONE)) buf_append(&upload->gathered, slice_of_bytes(request->content));
    }
}

static void end_upload(struct upload *upload, const struct err *err) {
    call_close(upload->call, err);
    timer_free(upload->stall);
    buf_free(&upload->gathered);
    transfer_free(&upload->transfer);
}

static void on_upload_stalled(void *upload) { end_upload(upload, &stalled); }

static void take_pieces(void *ctx) {
    struct upload *upload = ctx;
    struct err err;
    int rc = advance_upload(upload, &err);
    rc ? end_upload(upload, &err) : timer_start(upload->stall, BLOB_STALL_MS_MAX);
}

void blobs_handle_create(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct upload *upload = mem_new(struct upload);
    struct err err;
    *upload = (struct upload){ { .wake = take_pieces, .ctx = upload }, call };
    if (transfer_begin(&upload->transfer, scheduler, call_header(call)->tenant, &err) < 0) {
        free(upload);
        return call_close(call, &err);
    }
    crypto_random(upload->transfer.id, BLOB_ID_BYTES);
    upload->stall = timer_new(scheduler->loop, on_upload_stalled, upload);
    buf_append(&upload->gathered, slice_of_bytes(((const Bothy__V1__BlobServiceCreateRequest *)request)->content));
    call_watch(call, take_pieces, upload);
}

struct deposit {
    struct transfer transfer;
    blob_stored_fn *done;
    void *ctx;
};

static void on_deposited(void *ctx) {
    struct deposit *deposit = ctx;
    struct transfer *transfer = &deposit->transfer;
    bool is_there = !transfer->failure.reason && !transfer->scheduler->is_stopping;
    deposit->done(deposit->ctx, is_there ? record(transfer, &transfer->failure) : NULL);
    transfer_free(transfer);
}

void blobs_store(struct scheduler *scheduler, const char *tenant, struct slice bytes, blob_stored_fn *done, void *ctx) {
    scoped(drop_mem) struct deposit *deposit = mem_new(struct deposit);
    *deposit = (struct deposit){ { .size_bytes = bytes.len, .wake = on_deposited, .ctx = deposit }, done, ctx };
    if (transfer_begin(&deposit->transfer, scheduler, tenant, &(struct err){ 0 }) < 0) return done(ctx, NULL);
    crypto_random(deposit->transfer.id, BLOB_ID_BYTES);
    buf_append(&deposit->transfer.part, bytes);
    move_part(&take_ptr(&deposit)->transfer, write_part);
}
