#include "scheduler/saving/history.h"

#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "common/thread.h"
#include "proto/document/document.h"
#include "proto/wire/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define LOG "control/log"
#define CHECKPOINTS "control/state"
#define CLAIM_TRIES 100
/* A new history's first epoch is the seconds since then, so that it is above all that an earlier one gave its nodes. */
#define EPOCH_ORIGIN_S 1767225600

static struct short_text name_of(const char *folder, uint64_t position) {
    struct short_text name;
    (void)snprintf(name.text, sizeof name.text, "%s/%020" PRIu64, folder, position);
    return name;
}

void records_put(struct records *records, const Change *change) {
    scoped(drop_mem) char *key = mem_printf("%" PRIu32 "/%s", change->kind, change->key);
    message_free(change->removed ? map_remove(&records->all, key) : map_put(&records->all, key, message_clone(change)));
}

void records_free(struct records *records) {
    map_clear(&records->all, message_free);
    map_clear(&records->changed, NULL);
    map_clear(&records->events, message_free);
}

int history_check_format(const Transaction *transaction, struct err *err) {
    if (transaction->format >= HISTORY_FORMAT_MIN && transaction->format <= HISTORY_FORMAT) return 0;
    return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                   "the scheduler's state is in format %" PRIu32 ", not %d; run the version of bothy that wrote it",
                   transaction->format, HISTORY_FORMAT);
}

static Transaction *get(struct store *store, const char *folder, uint64_t position, struct err *err) {
    struct short_text name = name_of(folder, position);
    scoped(drop_message) Transaction *step =
        document_get(store, name.text, &bothy__internal__v1__transaction__descriptor, err);
    if (!step || history_check_format(step, err) < 0) return NULL;
    if (step->position == position) return take_ptr(&step);
    document_damaged(name.text, err);
    return NULL;
}

static void apply(struct records *records, const Transaction *step) {
    records->position = step->position;
    records->epoch = step->epoch;
    for (size_t i = 0; i < step->n_changes; i++) {
        scoped(drop_mem) char *key = mem_printf("%" PRIu32 "/%s", step->changes[i]->kind, step->changes[i]->key);
        if (!records->is_replaced) map_put(&records->changed, key, records);
        records_put(records, step->changes[i]);
    }
    for (size_t i = 0; i < step->n_events; i++)
        message_free(map_put(&records->events, step->events[i]->id, message_clone(step->events[i])));
}

static int note_last(void *ret_position, const struct store_entry *entry, struct err *err) {
    uint64_t position, *last = ret_position;
    if (text_parse_u64(entry->name, &position)) *last = MAX(*last, position);
    return 0;
}

/* 0 if the folder is empty. */
static int find_last(struct store *store, const char *folder, uint64_t *ret_position, struct err *err) {
    *ret_position = 0;
    return store_scan(store, folder, note_last, ret_position, err);
}

static int replay(struct store *store, struct records *records, struct err *err) {
    for (;;) {
        scoped(drop_message) Transaction *step = get(store, LOG, records->position + 1, err);
        if (!step) return err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
        apply(records, step);
    }
}

static int check_same_history(struct store *store, const struct records *records, struct err *err) {
    scoped(drop_message) Transaction *step = get(store, LOG, records->position, err);
    if (!step && err->reason != ERR_FILE_NOT_FOUND) return -1;
    if (step && step->epoch == records->epoch) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the store lacks step %" PRIu64
                   " of the history that Redis has; correct `store`, or see \"The store "
                   "is lost\" in docs/operations.md",
                   records->position);
}

static int read_afresh(struct store *store, struct records *records, uint64_t checkpoint, struct err *err) {
    uint64_t last;
    if (find_last(store, LOG, &last, err) < 0) return -1;
    if (!last && !checkpoint) return 0;
    records_free(records);
    *records = (struct records){ .is_replaced = true };
    scoped(drop_message) Transaction *state = checkpoint ? get(store, CHECKPOINTS, checkpoint, err) : NULL;
    if (checkpoint && !state) return -1;
    if (state) apply(records, state);
    if (replay(store, records, err) < 0) return -1;
    if (records->position >= last) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "%s is missing from the store; restore it from a backup",
                   name_of(LOG, records->position + 1).text);
}

/* A leader may have cleared away, behind a new checkpoint, what we took for the end. */
static int check_not_overtaken(struct store *store, uint64_t checkpoint, struct err *err) {
    uint64_t newest;
    if (find_last(store, CHECKPOINTS, &newest, err) < 0) return -1;
    return newest == checkpoint ? 0 : err_set(err, ERR_UNAVAILABLE, 0, "the history moved on while it was being read");
}

static int read_from(struct store *store, struct records *records, uint64_t checkpoint, struct err *err) {
    if (!records->position || records->position < checkpoint) return read_afresh(store, records, checkpoint, err);
    return check_same_history(store, records, err) < 0 ? -1 : replay(store, records, err);
}

int history_read(struct store *store, struct records *records, struct err *err) {
    uint64_t checkpoint;
    if (find_last(store, CHECKPOINTS, &checkpoint, err) < 0) return -1;
    struct err failure;
    int rc = read_from(store, records, checkpoint, &failure);
    if (check_not_overtaken(store, checkpoint, err) < 0) return -1;
    if (rc < 0) *err = failure;
    return rc;
}

static int try_to_claim(struct store *store, struct records *records, struct err *err) {
    int64_t now_us = clock_wall_us();
    scoped(drop_mem) Change **changes = mem_alloc(records->all.count + 1, sizeof *changes);
    Transaction claim = BOTHY__INTERNAL__V1__TRANSACTION__INIT;
    claim.format = HISTORY_FORMAT;
    claim.position = records->position + 1;
    claim.epoch = records->epoch + 1;
    claim.time_us = now_us;
    claim.changes = changes;
    char claimant[ID_CHARS + 1]; /* So that no two claims are equal, and a repeated write knows its own. */
    crypto_random_word(claim.claimant = claimant, ID_CHARS);
    if (!records->position) {
        claim.epoch = (uint32_t)MAX(claim.epoch, now_us / US_PER_S - EPOCH_ORIGIN_S);
        MAP_FOREACH(entry, &records->all) changes[claim.n_changes++] = entry->value;
    }
    if (document_put(store, name_of(LOG, claim.position).text, &claim, STORE_CREATE, err) < 0) return -1;
    records->is_replaced |= !records->position;
    records->position = claim.position;
    records->epoch = claim.epoch;
    return 0;
}

int history_claim(struct store *store, struct records *records, struct err *err) {
    if (store_check_create(store, "control/probe", err) < 0 || history_read(store, records, err) < 0) return -1;
    for (int tries = 1; try_to_claim(store, records, err) < 0; tries++) {
        if (err->reason != ERR_ALREADY_EXISTS) return -1;
        if (tries == CLAIM_TRIES) return err_set(err, ERR_UNAVAILABLE, 0, "another scheduler is still writing");
        if ((records->position ? replay(store, records, err) : history_read(store, records, err)) < 0) return -1;
    }
    uint64_t newest;
    if (find_last(store, CHECKPOINTS, &newest, err) < 0) return -1;
    return newest < records->position ? 0 : err_set(err, ERR_UNAVAILABLE, 0, "the history moved on before the claim");
}

static int deposed(struct err *err) {
    return err_set(err, ERR_ABORTED, 0, "another scheduler has claimed a new epoch");
}

int history_append(struct store *store, uint64_t position, struct slice step, struct err *err) {
    struct short_text name = name_of(LOG, position);
    if (store_put(store, name.text, step, STORE_CREATE, err) == 0) return 0;
    scoped(buf_free) struct buf there = { 0 };
    if (err->reason != ERR_ALREADY_EXISTS || store_get(store, name.text, 0, step.len + 1, &there, err) < 0) return -1;
    return slice_equal(buf_slice(&there), step) ? 0 : deposed(err);
}

int history_check_end(struct store *store, uint64_t position, struct err *err) {
    scoped(buf_free) struct buf start = { 0 };
    if (store_get(store, name_of(LOG, position + 1).text, 0, 1, &start, err) == 0) return deposed(err);
    if (err->reason != ERR_FILE_NOT_FOUND) return -1;
    uint64_t newest;
    return find_last(store, CHECKPOINTS, &newest, err) < 0 ? -1 : newest > position ? deposed(err) : 0;
}

static int remove_before(struct store *store, const char *folder, uint64_t first_kept, struct err *err) {
    scoped(map_drop) struct map names = { 0 };
    uint64_t position;
    if (store_list(store, folder, &names, err) < 0) return -1;
    MAP_FOREACH(entry, &names)
        if (text_parse_u64(entry->key, &position) && position < first_kept &&
            (thread_check(err) < 0 || store_remove(store, name_of(folder, position).text, err) < 0))
            return -1;
    return 0;
}

/* The one before stays, with all that follows it, in case this one is ever damaged. */
int history_add_checkpoint(struct store *store, uint64_t position, struct slice state, struct err *err) {
    uint64_t before;
    if (find_last(store, CHECKPOINTS, &before, err) < 0 ||
        store_put(store, name_of(CHECKPOINTS, position).text, state, STORE_REPLACE, err) < 0)
        return -1;
    if (before >= position) return 0;
    return remove_before(store, CHECKPOINTS, before, err) < 0 ? -1 : remove_before(store, LOG, before, err);
}
