/* How many tool calls each running task has made through this edge in its present round, so that the one after its last
 * is refused at once. The count that stops the task is billing's, which has every edge's. No I/O. Threads: any. */
#pragma once

#include "bothy/internal/v1/directory.pb-c.h"
#include "common/base/err.h"
#include "common/base/map.h"

#include <pthread.h>

/* A zeroed one is empty and ready. */
struct rations {
    pthread_mutex_t lock;
    struct map by_task;
};

int ration_take(struct rations *rations, const Bothy__Internal__V1__TokenListing *token, uint64_t now_us,
                struct err *err);
void rations_sweep(struct rations *rations, uint64_t now_us); /* UINT64_MAX forgets all. */
