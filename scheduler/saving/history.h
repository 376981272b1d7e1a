/* The scheduler's history in the store, which is what makes a change final and a leader the only one.
 *
 *   control/log/POSITION     a Transaction: the changes of one step
 *   control/state/POSITION   a checkpoint: the whole state after that step
 *
 * Each step is created only if it is absent. So a leader that has been replaced, and whose successor has claimed the
 * next position with a new epoch, can finish nothing more. Threads: any. Every call blocks. */
#pragma once

#include "bothy/internal/v1/stored.pb-c.h"
#include "common/store/store.h"

#define HISTORY_FORMAT 8
#define HISTORY_FORMAT_MIN 6 /* The earlier ones lack some kinds of record, and are otherwise the same. */

typedef Bothy__Internal__V1__Change Change;
typedef Bothy__Internal__V1__Transaction Transaction;

/* A state, as opaque records. A zeroed one is that before the first step. */
struct records {
    uint64_t position;
    uint32_t epoch;
    struct map all; /* "kind/key": Change */
    /* Since a caller filled it: what was changed or removed, by the same keys, and the events, by id. */
    struct map changed, events;
    bool is_replaced; /* It was read afresh from the store, so `changed` says nothing. */
};

void records_put(struct records *records, const Change *change);
void records_free(struct records *records);

/* Brings the records to the end of the history. With no position, they are kept only if there is none. */
int history_read(struct store *store, struct records *records, struct err *err);
/* The same, and claims the next position and epoch. A new history starts with the records. */
int history_claim(struct store *store, struct records *records, struct err *err);

/* Each takes a packed document. ERR_ABORTED if another leader has that position. Either may be repeated. */
int history_append(struct store *store, uint64_t position, struct slice step, struct err *err);
int history_add_checkpoint(struct store *store, uint64_t position, struct slice state, struct err *err);
/* ERR_ABORTED if there is a step after that one. */
int history_check_end(struct store *store, uint64_t position, struct err *err);

int history_check_format(const Transaction *transaction, struct err *err);
