/* The lives that one node is running, and how far each has been billed. Its meter's records go in, and writes to Redis
 * come out; it does no I/O itself. If a commit fails, the lives are ahead of Redis: free them and load them again. */
#pragma once

#include "billing/commit.h"
#include "billing/ledger/page.h"

typedef Bothy__Internal__V1__Record Record;

/* Where the samples of one commit go. */
struct intake {
    struct commit *commit;
    struct seal seal;
    uint64_t archived_hour; /* What the present record makes before this hour is in the store already. */
    void (*observe)(void *ctx, const Life *life, const struct sample *sample);
    void *ctx;
    bool has_late_pages; /* Set here. */
};

struct lives;
struct lives *lives_new(const char *node, uint64_t random);
void lives_free(struct lives *lives); /* Accepts NULL. */

/* Takes one field of the node's hash, in any order, and ignores those that are not its own. */
int lives_load(struct lives *lives, const char *field, struct slice value, struct err *err);

/* Takes one field of its fences. A generation that was replaced is billed up to that second. */
void lives_fence(struct lives *lives, const char *field, const char *second);

/* One for each kind of record. A record that they refuse has changed nothing. */
int lives_describe(struct lives *lives, const Record *record, struct intake *intake, struct err *err);
int lives_read(struct lives *lives, const Record *record, struct intake *intake, struct err *err);
int lives_take_census(struct lives *lives, const Record *record, struct intake *intake, struct err *err);

/* Adds what is written only once for each commit. Call it last. */
void lives_flush(struct lives *lives, struct commit *commit);
