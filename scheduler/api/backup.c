/* ClusterService/Backup and Restore. A backup is a checkpoint: see saving/history.h. */
#include "bothy/v1/cluster.pb-c.h"
#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/err.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/call.h"
#include "proto/document/document.h"
#include "proto/wire/message.h"
#include "scheduler/api/api.h"
#include "scheduler/api/waiter.h"
#include "scheduler/attachment.h"
#include "scheduler/saving/history.h"
#include "scheduler/saving/saver.h"
#include "scheduler/saving/step.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/restore.h"

#include <stdlib.h>
#include <sys/param.h>

#define PART_BYTES (256 * KIB)

struct transfer {
    struct scheduler *scheduler;
    struct call *call;
    struct buf bytes;
};

static struct transfer *transfer_new(struct scheduler *scheduler, struct call *call) {
    return mem_copy(&(struct transfer){ scheduler, call }, sizeof(struct transfer));
}

static void transfer_free(struct transfer *transfer) {
    buf_free(&transfer->bytes);
    free(transfer);
}

static void send_parts(void *ctx) {
    struct transfer *transfer = ctx;
    Bothy__V1__ClusterServiceBackupResponse part = BOTHY__V1__CLUSTER_SERVICE_BACKUP_RESPONSE__INIT;
    while (transfer->bytes.len && !call_peer_closed(transfer->call)) {
        if (!call_has_room(transfer->call)) return;
        part.content = (ProtobufCBinaryData){ MIN(transfer->bytes.len, PART_BYTES), transfer->bytes.ptr };
        call_send(transfer->call, &part);
        buf_consume(&transfer->bytes, part.content.len);
    }
    call_close(transfer->call, NULL);
    transfer_free(transfer);
}

void api_cluster_backup(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct transfer *transfer = transfer_new(scheduler, call);
    step_pack_state(&scheduler->state, saver_position(scheduler->saver), &transfer->bytes);
    call_watch(call, send_parts, transfer);
}

static int restore(struct scheduler *scheduler, struct call *call, struct slice bytes, struct err *err) {
    scoped(drop_message) Transaction *backup =
        document_unpack(bytes, &bothy__internal__v1__transaction__descriptor, err);
    Bothy__V1__ClusterServiceRestoreResponse response = BOTHY__V1__CLUSTER_SERVICE_RESTORE_RESPONSE__INIT;
    if (!backup || history_check_format(backup, err) < 0 ||
        restore_state(&scheduler->state, backup->changes, backup->n_changes, &response.restored_count, err) < 0)
        return err_set(err, err->reason == ERR_UNSUPPORTED_VERSION ? err->reason : ERR_BAD_ARCHIVE, 0,
                       "cannot use the backup: %s", err->text);
    Google__Protobuf__Timestamp time = timestamp_from_us(MIN(MAX(backup->time_us, 0), CLOCK_SECONDS_MAX * US_PER_S));
    response.kept_count = backup->n_changes - response.restored_count;
    response.backup_time = &time;
    api_reseal_secrets(scheduler);
    scheduler_flush(scheduler);
    if (response.restored_count) attachments_renew(scheduler);
    waiter_reply_when_saved(scheduler, call, &response);
    return 0;
}

static void receive_parts(void *ctx) {
    struct transfer *transfer = ctx;
    const Bothy__V1__ClusterServiceRestoreRequest *part;
    struct err err = { ERR_CANCELED, "the call was cancelled" };
    enum call_event event = CALL_FAILED;
    while (!call_peer_closed(transfer->call) && (event = call_receive(transfer->call, &part, &err)) == CALL_MESSAGE) {
        if (transfer->bytes.len + part->content.len > DOCUMENT_BYTES_MAX) {
            err_set(&err, ERR_TOO_BIG, 0, "a backup is at most %s; give one that bothy made",
                    text_size(DOCUMENT_BYTES_MAX).text);
            break;
        }
        buf_append(&transfer->bytes, slice_of_bytes(part->content));
    }
    if (event == CALL_WAIT) return;
    call_watch(transfer->call, NULL, NULL);
    if (event != CALL_DONE || restore(transfer->scheduler, transfer->call, buf_slice(&transfer->bytes), &err) < 0)
        call_close(transfer->call, &err);
    transfer_free(transfer);
}

void api_cluster_restore(void *scheduler, struct call *call, const void *request) {
    struct transfer *transfer = transfer_new(scheduler, call);
    buf_append(&transfer->bytes, slice_of_bytes(((const Bothy__V1__ClusterServiceRestoreRequest *)request)->content));
    call_watch(call, receive_parts, transfer);
}
