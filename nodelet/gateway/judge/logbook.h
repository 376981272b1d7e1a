/* One workspace's decisions since its last report, in bounded memory however many there are. */
#pragma once

#include "bothy/v1/egress.pb-c.h"
#include "common/base/map.h"
#include "proto/egress/law.h"

/* So many are listed singly; then those that are alike share a line, up to so many lines; then all that have the same
 * outcome do. */
#define LOGBOOK_SINGLES_MAX 32
#define LOGBOOK_GROUPS_MAX 32

typedef Bothy__V1__EgressDecision Decision;

/* All borrowed. */
struct passing {
    struct target target;
    struct verdict verdict;
    uint64_t sent_bytes, received_bytes, duration_ms;
    const struct map *secrets; /* Their names. May be NULL. */
};

/* A zeroed one is empty and ready. */
struct logbook {
    Decision **lines;
    size_t count;
};

void logbook_add(struct logbook *logbook, const struct passing *passing, int64_t now_us);
void logbook_clear(struct logbook *logbook);
