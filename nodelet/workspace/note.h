/* A note is what the node alone knows of a workspace: its mode, and its last activity. Each is a small file outside the
 * pool, so that a full pool keeps nothing from stopping. It fits one sector and is overwritten in place, so after a
 * power cut it holds the old bytes or the new. Threads: the loop's only; files are written on a pool thread. */
#pragma once

#include "common/base/map.h"
#include "nodelet/container/disk.h"
#include "nodelet/workspace/lifecycle.h"

#define NOTE_BYTES 128
#define ACTIVITY_DETAIL_BYTES 64
/* What a nodelet that is killed, and what a power cut, can lose of the time of the last activity. */
#define NOTE_WRITE_DELAY_MS 100
#define NOTE_SYNC_AFTER_MS 60000

/* Notes hold these numbers: add, but renumber none. */
enum activity_cause {
    CAUSE_STARTED,
    CAUSE_COMMAND,
    CAUSE_CALL,
    CAUSE_HTTP_REQUEST,
    CAUSE_CPU,
    CAUSE_BUDGET,
    CAUSE_COUNT
};
/* Why it is asleep or stopped. */
enum rest_reason { REST_IDLE, REST_REQUESTED, REST_UNTIL_STARTED, REST_MEMORY_LOST, REST_BUDGET, REST_REASON_COUNT };

struct activity {
    int64_t time_us;
    enum activity_cause cause;
    char detail[ACTIVITY_DETAIL_BYTES];
};

struct note {
    enum lifecycle_mode mode;
    bool stopping;
    enum rest_reason reason;
    struct activity activity;
};

void note_pack(const struct note *note, uint8_t out[NOTE_BYTES]);
/* ERR_UNSUPPORTED_VERSION if another release wrote it. */
int note_unpack(struct slice bytes, struct note *ret_note, struct err *err);

struct notes;
struct notes *notes_open(struct loop *loop, const char *state_dir, struct err *err);
void notes_close(struct notes *notes); /* Turns the loop until all are written. Accepts NULL. */

/* These two block, so they are for start-up. */
int notes_read(struct notes *notes, const char *id, struct note *ret_note, struct err *err);
void notes_prune(struct notes *notes, const struct map *ids_to_keep);

/* Writes it soon. */
void notes_put(struct notes *notes, const char *id, const struct note *note, bool synced);
/* Writes and syncs it now. One at a time for each id. */
void notes_commit(struct notes *notes, const char *id, const struct note *note, disk_done_fn *done, void *ctx);
void notes_remove(struct notes *notes, const char *id);
