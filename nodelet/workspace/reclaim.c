#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/workspace/workspace.h"

#include <sys/param.h>

/* A workspace that is woken or looked at again so soon has lost nothing. */
#define RECLAIM_DELAY_MS 1000

struct sleeper {
    struct reclaim_progress progress;
    uint64_t due_ms;
};

struct reclaimer {
    struct workspaces *set;
    struct map sleepers; /* By id. */
    char current[CONTAINER_ID_MAX + 1];
    bool working;
    struct timer *timer;
};

static struct workspace *find_frozen(const struct reclaimer *reclaimer, const char *id, uint64_t *ret_used_bytes) {
    struct workspace *workspace = map_get(&reclaimer->set->by_id, id);
    struct container_usage usage;
    struct err gone;
    if (!workspace || !workspace->init || !container_is_frozen(workspace->container) ||
        container_read_cgroup(workspace->container, &usage, &gone) < 0)
        return NULL;
    *ret_used_bytes = usage.memory_bytes;
    return workspace;
}

static void take_next(void *ctx);

static void on_slice_done(void *ctx, const struct err *err) {
    struct reclaimer *reclaimer = ctx;
    if (reclaimer->set->closed) return;
    reclaimer->working = false;
    struct sleeper *sleeper = map_get(&reclaimer->sleepers, reclaimer->current);
    enum reclaim_verdict verdict = RECLAIM_DONE;
    uint64_t used_bytes;
    if (find_frozen(reclaimer, reclaimer->current, &used_bytes)) {
        if (err) log_warn("%s keeps its memory while it sleeps: %s", reclaimer->current, err->text);
        if (!err) verdict = idle_judge_reclaim(&sleeper->progress, used_bytes);
    }
    if (verdict == RECLAIM_PAUSE) sleeper->due_ms = clock_monotonic_ms() + IDLE_RECLAIM_PAUSE_MS;
    if (verdict == RECLAIM_DONE) free(map_remove(&reclaimer->sleepers, reclaimer->current));
    take_next(reclaimer);
}

static void take_next(void *ctx) {
    struct reclaimer *reclaimer = ctx;
    if (reclaimer->working || reclaimer->set->closed) return;
    uint64_t now_ms = clock_monotonic_ms(), earliest_ms = UINT64_MAX, used_bytes;
    MAP_FOREACH(entry, &reclaimer->sleepers) {
        struct sleeper *sleeper = entry->value;
        if (sleeper->due_ms > now_ms) {
            earliest_ms = MIN(earliest_ms, sleeper->due_ms);
            continue;
        }
        struct workspace *workspace = find_frozen(reclaimer, entry->key, &used_bytes);
        if (!workspace) {
            free(map_remove(&reclaimer->sleepers, entry->key));
            continue;
        }
        if (!sleeper->progress.lowest_bytes) sleeper->progress.lowest_bytes = used_bytes;
        reclaimer->working = true;
        text_copy(reclaimer->current, entry->key);
        uint64_t limit_bytes = workspace->placement->resources->memory_bytes;
        return container_reclaim(workspace->container, limit_bytes, on_slice_done, reclaimer);
    }
    if (reclaimer->sleepers.count > 0) timer_start(reclaimer->timer, earliest_ms - now_ms);
}

void reclaimer_add(struct reclaimer *reclaimer, const char *id) {
    if (!container_node_has_swap()) return;
    struct sleeper *sleeper = map_get(&reclaimer->sleepers, id);
    if (!sleeper) map_put(&reclaimer->sleepers, id, sleeper = mem_new(struct sleeper));
    *sleeper = (struct sleeper){ .due_ms = clock_monotonic_ms() + RECLAIM_DELAY_MS };
    take_next(reclaimer);
}

struct reclaimer *reclaimer_new(struct workspaces *set) {
    struct reclaimer *reclaimer = mem_new(struct reclaimer);
    *reclaimer = (struct reclaimer){ .set = set, .timer = timer_new(set->loop, take_next, reclaimer) };
    return reclaimer;
}

void reclaimer_free(struct reclaimer *reclaimer) {
    if (!reclaimer) return;
    timer_free(reclaimer->timer);
    map_clear(&reclaimer->sleepers, free);
    free(reclaimer);
}
