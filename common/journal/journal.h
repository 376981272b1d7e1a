/* A journal keeps opaque records in a directory until their reader has passed them on.
 * Records are numbered upward from 1. Within one journal id a number is never used twice; a gap means records were
 * lost. An appended record survives the death of the program at once, and a power cut once it is synced.
 * Owns: its directory, which it locks. Threads: the loop's only; it syncs on a pool thread. */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"
#include "common/loop.h"

#define JOURNAL_RECORD_BYTES_MAX (2 * MIB)
/* One sync covers all that is appended in this time. */
#define JOURNAL_SYNC_DELAY_MS 100

struct journal_options {
    const char *dir;      /* Made if it is missing. */
    size_t segment_bytes; /* Space is given back in files of about this size. */
    size_t bytes_max;     /* Several segments. */
};

struct journal;
/* Recovers what an earlier run left, up to any torn or damaged record. */
struct journal *journal_open(struct loop *loop, const struct journal_options *options, struct err *err);
void journal_free(struct journal *journal); /* Syncs, blocking. Accepts NULL. */

const char *journal_id(const struct journal *journal); /* Random, and kept for as long as the directory's files. */
size_t journal_bytes(const struct journal *journal);
uint64_t journal_last(const struct journal *journal); /* The next record gets the number after this. */

/* Never waits for a sync. Fails with DISK_FULL at the bound or on a full disk; older records are never given up. */
int journal_append(struct journal *journal, struct slice record, struct err *err);
/* Numbers later records from after `sequence`, which is past the last. */
int journal_skip(struct journal *journal, uint64_t sequence, struct err *err);

/* ---- For its one reader ---- */

struct journal_record {
    uint64_t sequence;
    struct slice bytes; /* Valid until the next read. */
};

/* `synced` runs whenever there is more to read. NULL stops it. */
void journal_watch(struct journal *journal, loop_fn *synced, void *ctx);
void journal_seek(struct journal *journal, uint64_t after_sequence);
/* 1 with the next synced record, 0 if there is none, or -1. Damage is logged, and costs the rest of its segment. */
int journal_read(struct journal *journal, struct journal_record *ret_record, struct err *err);
/* Removes the segments that hold nothing after `sequence`, except the newest. */
void journal_release(struct journal *journal, uint64_t sequence);
