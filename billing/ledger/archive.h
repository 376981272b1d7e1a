/* Seals the hours that have ended, and moves sealed pages from Redis to the store. Threads: the loop's only. */
#pragma once

#include "billing/billing.h"
#include "billing/ledger/page.h"

/* Reads the last seal from the store, and blocks. */
struct archiver *archiver_new(struct billing *billing, struct err *err);
void archiver_free(struct archiver *archiver); /* After the jobs have stopped. Accepts NULL. */

/* Each time that Redis comes up, with its `number` and `hour` of KEY_SEAL, and before any commit is built. */
void archiver_resume(struct archiver *archiver, const redisReply *seal);
struct seal archiver_seal(const struct archiver *archiver); /* The one to build a commit under. */
void archiver_note_late_page(struct archiver *archiver);
/* Of the last seal that is in the store: its number, its hour, and how far a journal had come. What that journal's
 * records up to there made of the hours before that one is in the store. */
uint64_t archiver_stored_seal(const struct archiver *archiver);
uint64_t archiver_stored_hour(const struct archiver *archiver);
uint64_t archiver_cursor(const struct archiver *archiver, const char *node, const char *journal_id);

/* Makes a new seal, of at least the hours before that one. `done` runs once its pages are in the store, or with the
 * error that kept them from it. */
typedef void archiver_done_fn(void *ctx, uint64_t seal_number, const struct err *err);
void archiver_flush(struct archiver *archiver, uint64_t hour, archiver_done_fn *done, void *ctx);
