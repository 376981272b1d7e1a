#include "proto/record/sender.h"

#include "common/base/log.h"

#include <inttypes.h>

/* A batch is sent once it reaches either. With the largest record on top, it is within the method's limit. */
#define BATCH_BYTES (256 * KIB)
#define BATCH_RECORDS 1024

struct record_sender {
    struct journal *journal;
    struct bus_stream *stream;
    loop_fn *lost;
    void *ctx;
    struct call *call;
    bool has_cursor;
    uint64_t sent_sequence;
};

struct batch {
    struct buf bytes;
    ProtobufCBinaryData records[BATCH_RECORDS];
    size_t count;
};

static void send_batch(struct record_sender *sender, struct batch *batch) {
    if (!batch->count) return;
    for (size_t i = 0, offset = 0; i < batch->count; offset += batch->records[i++].len)
        batch->records[i].data = batch->bytes.ptr + offset;
    Bothy__Internal__V1__RecordServiceDeliverRequest request =
        BOTHY__INTERNAL__V1__RECORD_SERVICE_DELIVER_REQUEST__INIT;
    request.first_sequence = sender->sent_sequence + 1 - batch->count;
    request.n_records = batch->count;
    request.records = batch->records;
    call_send(sender->call, &request);
    buf_free(&batch->bytes);
    batch->count = 0;
}

static void pump(void *ctx) {
    struct record_sender *sender = ctx;
    if (!sender->has_cursor) return;
    struct batch batch = { 0 };
    struct journal_record record;
    struct err err;
    int found = 0;
    while (call_has_room(sender->call) && (found = journal_read(sender->journal, &record, &err)) > 0) {
        if (record.sequence != sender->sent_sequence + 1) {
            send_batch(sender, &batch);
            log_warn("billing lacks records %" PRIu64 " to %" PRIu64 ", and the journal no longer has them",
                     sender->sent_sequence + 1, record.sequence - 1);
            sender->lost(sender->ctx);
        }
        buf_append(&batch.bytes, record.bytes);
        batch.records[batch.count++].len = record.bytes.len;
        sender->sent_sequence = record.sequence;
        if (batch.count == BATCH_RECORDS || batch.bytes.len >= BATCH_BYTES) send_batch(sender, &batch);
    }
    send_batch(sender, &batch);
    if (found < 0) log_error("%s", err.text); /* The next sync tries again. */
}

static void on_opened(void *ctx, struct call *call) {
    struct record_sender *sender = ctx;
    Bothy__Internal__V1__RecordServiceDeliverRequest request =
        BOTHY__INTERNAL__V1__RECORD_SERVICE_DELIVER_REQUEST__INIT;
    request.journal_id = (char *)journal_id(sender->journal);
    sender->call = call;
    call_send(call, &request);
}

/* Billing would take new records for ones that it has, unless they are numbered from after its cursor. */
static int catch_up(struct record_sender *sender, uint64_t cursor, struct err *err) {
    log_warn("billing has %" PRIu64 " records of this journal, which ends at %" PRIu64 "; was it restored from a copy?",
             cursor, journal_last(sender->journal));
    if (journal_skip(sender->journal, cursor, err) < 0) return -1;
    sender->lost(sender->ctx);
    return 0;
}

static void on_received(void *ctx, const void *message) {
    struct record_sender *sender = ctx;
    const Bothy__Internal__V1__RecordServiceDeliverResponse *response = message;
    if (!sender->has_cursor) {
        uint64_t cursor = response->stored_sequence;
        struct err err;
        if (cursor > journal_last(sender->journal) && catch_up(sender, cursor, &err) < 0) {
            log_error("%s", err.text);
            bus_stream_restart(sender->stream);
            return;
        }
        journal_seek(sender->journal, cursor);
        sender->sent_sequence = cursor;
        sender->has_cursor = true;
    }
    journal_release(sender->journal, response->released_sequence);
}

static void on_closed(void *ctx) {
    struct record_sender *sender = ctx;
    sender->call = NULL;
    sender->has_cursor = false;
}

struct record_sender *record_sender_new(struct journal *journal, struct bus_client *billing, loop_fn *lost, void *ctx) {
    static const struct bus_stream_events events = {
        .opened = on_opened, .received = on_received, .has_room = pump, .closed = on_closed
    };
    struct record_sender *sender = mem_new(struct record_sender);
    *sender = (struct record_sender){ .journal = journal, .lost = lost, .ctx = ctx };
    sender->stream = bus_stream_new(billing, METHOD_RECORD_DELIVER, &events, sender);
    journal_watch(journal, pump, sender);
    return sender;
}

void record_sender_free(struct record_sender *sender) {
    if (!sender) return;
    journal_watch(sender->journal, NULL, NULL);
    bus_stream_free(sender->stream);
    free(sender);
}
