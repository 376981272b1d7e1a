/* The lives that one node is running, and how far each has been billed. Its meter's records go in, and writes to Redis
 * come out; it does no I/O itself. If a commit fails, the lives are ahead of Redis: free them and load them again. */
#pragma once

#include "billing/commit.h"
#include "bothy/internal/v1/record.pb-c.h"

typedef Bothy__Internal__V1__Record Record;

struct lives;
struct lives *lives_new(const char *node); /* Borrows the name. */
void lives_free(struct lives *lives);      /* Accepts NULL. */

/* Takes one field of the node's hash, in any order, and ignores those that are not its own. */
int lives_load(struct lives *lives, const char *field, struct slice value, struct err *err);

/* One for each kind of record. A record that they refuse has changed nothing. */
int lives_describe(struct lives *lives, const Record *record, struct commit *commit, struct err *err);
int lives_read(struct lives *lives, const Record *record, struct commit *commit, struct err *err);
int lives_take_census(struct lives *lives, const Record *record, struct commit *commit, struct err *err);

/* Adds what is written only once for each commit. Call it last. */
void lives_flush(struct lives *lives, struct commit *commit);
