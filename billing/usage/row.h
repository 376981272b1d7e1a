/* A row of an export: what one workspace used in one period, and its text as CSV or JSON Lines. */
#pragma once

#include "billing/usage/chunk.h"
#include "bothy/v1/usage.pb-c.h"

/* What is held rather than used up. Each is summed times its duration, and written as a mean. */
enum level { LEVEL_CPU_RESERVED, LEVEL_MEMORY_USED, LEVEL_MEMORY_RESERVED, LEVEL_DISK, LEVEL_COUNT };

/* A zeroed row is empty. */
struct row {
    unsigned __int128 levels[LEVEL_COUNT];
    uint64_t duration_us, totals[TOTAL_COUNT];
    bool used;
};

/* Adds a sample of one second. */
void row_add(struct row *row, const struct sample *sample, const Life *life);

typedef Bothy__V1__UsageFormat UsageFormat;

void row_put_header(struct buf *out, UsageFormat format);
/* The columns that all rows of a workspace share, so that they are escaped once. */
void row_put_subject(struct buf *out, UsageFormat format, const Life *life);
/* One line. `subject` is from row_put_subject. */
void row_put(struct buf *out, UsageFormat format, uint64_t second, struct slice subject, const struct row *row);
