#include "edge/gate/rations.h"

#include "common/base/clock.h"
#include "common/base/mem.h"

#define KEPT_US (25 * 3600 * (uint64_t)US_PER_S) /* Longer than any round. */

struct ration {
    uint32_t round;
    uint64_t count, start_us;
};

int ration_take(struct rations *rations, const Bothy__Internal__V1__TokenListing *token, uint64_t now_us,
                struct err *err) {
    if (!token->task_calls_max) return 0;
    scoped(drop_mem) char *key = mem_printf("%s/%s", token->tenant, token->task);
    (void)pthread_mutex_lock(&rations->lock);
    struct ration *ration = map_get(&rations->by_task, key);
    if (!ration) map_put(&rations->by_task, key, ration = mem_new(struct ration));
    if (ration->round < token->task_round) *ration = (struct ration){ token->task_round, 0, now_us };
    bool is_left = ration->count < token->task_calls_max;
    ration->count += is_left;
    (void)pthread_mutex_unlock(&rations->lock);
    if (is_left) return 0;
    return err_set(err, ERR_OVER_BUDGET, 0,
                   "the task has reached its budget of tool calls; its owner can raise that with `bothy task revise`");
}

void rations_sweep(struct rations *rations, uint64_t now_us) {
    (void)pthread_mutex_lock(&rations->lock);
    MAP_FOREACH(entry, &rations->by_task)
        if (((const struct ration *)entry->value)->start_us + KEPT_US < now_us)
            free(map_remove(&rations->by_task, entry->key));
    (void)pthread_mutex_unlock(&rations->lock);
}
