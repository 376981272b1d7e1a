/* What the runtime looks at regularly: the room left for disks, the pool's trash and stale quota groups, and the memory
 * that each container is shown. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/host/trash.h"
#include "nodelet/container/internal.h"

#define ROUND_IDLE_MS 1000
#define ROUND_BUSY_MS 250
#define QUOTA_SWEEP_MS 10000
#define TRASH_LOOK_MS 2000
#define TRASH_SHIFT_MS 100 /* Then the jobs that wait have their turn. */
/* Less than these since the last time is not worth a dozen system calls. At the limit the total stands still while
 * cache gives way to processes, so CPU time counts too. */
#define STALE_MEMORY_BYTES MIB
#define STALE_CPU_US 20000

static bool is_stale(const struct container_usage *shown, const struct container_usage *now) {
    return now->memory_bytes >= shown->memory_bytes + STALE_MEMORY_BYTES ||
           shown->memory_bytes >= now->memory_bytes + STALE_MEMORY_BYTES ||
           now->cpu_total_us >= shown->cpu_total_us + STALE_CPU_US;
}

/* Returns whether it was stale. */
static bool refresh(struct container *container) {
    const struct host *host = &container->runtime->host;
    struct container_usage now;
    struct err err;
    if (container->phase != PHASE_RUNNING || group_read_usage(&host->tree, &container->life.counters, &now, &err) < 0 ||
        !is_stale(&container->shown, &now))
        return false;
    /* It fails as the container ends, and old figures harm nothing. */
    if (life_show_memory(host, &container->life, &err) == 0) container->shown = now;
    return true;
}

static void hurry(struct container *container) {
    struct runtime *runtime = container->runtime;
    container->next_look_ms = 0;
    if (!runtime->hurried) timer_start(runtime->round, ROUND_BUSY_MS);
    runtime->hurried = true;
}

void container_show_memory(struct container *container) {
    if (!container_is_sandbox(container)) refresh(container); /* A sandbox has only just been given its figures. */
    hurry(container);
}

void round_note_usage(struct container *container, const struct container_usage *now) {
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= container->next_look_ms) return; /* The next round looks anyway. */
    if (is_stale(&container->shown, now))
        hurry(container);
    else
        container->next_look_ms = now_ms + ROUND_IDLE_MS + ROUND_BUSY_MS;
}

static void check_room(struct runtime *runtime) {
    bool was_crowded = runtime->crowding.reason;
    runtime->crowding.reason = ERR_NONE;
    bool crowded = pool_check_room(&runtime->host.pool, runtime->lock_fd, &runtime->crowding) < 0;
    if (crowded && !was_crowded) log_error("%s", runtime->crowding.text);
    if (!crowded && was_crowded) log_info("the node has room for disks again");
}

static int sweep_quotas(const struct job *job, struct err *err) {
    const struct pool *pool = &job->runtime->host.pool;
    return subvolume_sweep_quotas(pool->root_fd, pool->quotas_fd, err);
}

static void on_quotas_swept(void *ctx, const struct err *err) {
    struct runtime *runtime = ctx;
    if (err) log_warn("cannot sweep the pool's quota groups: %s", err->text);
    runtime->next_quota_sweep_ms = clock_monotonic_ms() + QUOTA_SWEEP_MS;
}

static int empty_trash(const struct job *job, struct err *err) {
    int rc = trash_empty_some(&job->runtime->host.pool, clock_monotonic_ms() + TRASH_SHIFT_MS, err);
    job->runtime->trash_remains = rc > 0;
    return rc;
}

static void on_trash_emptied(void *ctx, const struct err *err) {
    struct runtime *runtime = ctx;
    if (err) log_warn("cannot empty the pool's trash: %s", err->text);
    if (runtime->trash_remains && !runtime->closing)
        job_submit(job_new(runtime, "pool", empty_trash, on_trash_emptied, runtime));
    else
        runtime->next_trash_look_ms = clock_monotonic_ms() + TRASH_LOOK_MS;
}

void round_make(void *ctx) {
    struct runtime *runtime = ctx;
    uint64_t now_ms = clock_monotonic_ms();
    check_room(runtime);
    if (now_ms >= runtime->next_quota_sweep_ms) {
        runtime->next_quota_sweep_ms = UINT64_MAX;
        job_submit(job_new(runtime, "pool", sweep_quotas, on_quotas_swept, runtime));
    }
    if (now_ms >= runtime->next_trash_look_ms) {
        runtime->next_trash_look_ms = UINT64_MAX;
        job_submit(job_new(runtime, "pool", empty_trash, on_trash_emptied, runtime));
    }
    runtime->hurried = false;
    MAP_FOREACH(entry, &runtime->containers) {
        struct container *container = entry->value;
        if (now_ms < container->next_look_ms || container->life.frozen) continue;
        if (refresh(container))
            runtime->hurried = true;
        else
            container->next_look_ms = now_ms + ROUND_IDLE_MS - ROUND_BUSY_MS / 2; /* Timers are not exact. */
    }
    timer_start(runtime->round, runtime->hurried ? ROUND_BUSY_MS : ROUND_IDLE_MS);
}
