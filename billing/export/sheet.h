/* A sheet gathers the rows of one window, which is an hour, or one longer period. However many parts share a period,
 * each group has one row in it. It has room for a bounded number: when full it keeps the first groups, and the window
 * is read again for the rest. Pure. Borrows: the query. */
#pragma once

#include "billing/export/query.h"
#include "common/base/map.h"

#define SHEET_ROWS_MAX 32768

struct row {
    struct quantities quantities;
    uint64_t duration_us;
    bool estimated, used;
};

/* Without grouping, a group is one resource in one state with one set of labels. */
struct group {
    Life *life;          /* One of those that it is of. */
    size_t first, count; /* Of the window's periods. */
    struct row *rows;
};

/* Set the first three, and zero the rest. */
struct sheet {
    const struct query *query;
    uint64_t start_second, period_seconds;

    struct map groups; /* In the order of their rows. */
    size_t weight;     /* In rows. */
    char *done;        /* The groups up to this one have been written. */
    char *ceiling;     /* This one and those after it have no room in this pass. */
    struct group *open;
    const Life *open_life;
};
void sheet_free(struct sheet *sheet); /* Fits scoped(). */

/* No part with a key before this, or NULL, is wanted in this pass. The caller frees it. */
char *sheet_first_key(const struct sheet *sheet);
/* Nor is any part from that one on. */
bool sheet_is_past(const struct sheet *sheet, const char *part_key);

/* Whether that part's group is wanted in this pass. If so, add its samples, which lie within `time`, and close it. */
bool sheet_open(struct sheet *sheet, const char *part_key, const Life *life, struct interval time);
void sheet_add_sample(void *sheet, const struct sample *sample);
void sheet_add_usage(struct sheet *sheet, uint64_t second, const struct usage *usage); /* Within one period. */
void sheet_close(struct sheet *sheet);

/* Empties it once its groups have been written. Returns true if the window needs another pass. */
bool sheet_turn(struct sheet *sheet);
