/* A container's phases, on the loop. What each one does to the host is in life.c. */
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/internal.h"

#include <assert.h>

#define STARTING_MAX 16 /* More wait their turn, which bounds what is queued on the spawner's socket. */
#define START_TIMEOUT_MS 60000
#define KILL_SLOW_MS 100
#define KILL_TIMEOUT_MS 30000
/* Making a tenant's cgroups costs as much as making a container's, so they wait this long for its next sandbox. */
#define TENANT_LINGER_MS 2000

static void start_queued(struct runtime *runtime);

struct container_spec *spec_copy(const struct container_spec *spec) {
    struct container_spec *copy = mem_new(struct container_spec);
    const char **layers = mem_alloc(spec->layer_count + 1, sizeof *layers);
    for (size_t i = 0; i < spec->layer_count; i++) layers[i] = mem_strdup(spec->layers[i]);
    *copy = (struct container_spec){ .tenant = mem_strdup(spec->tenant),
                                     .sandbox = spec->sandbox,
                                     .hostname = mem_strdup(spec->hostname),
                                     .layers = layers,
                                     .layer_count = spec->layer_count,
                                     .limits = spec->limits,
                                     .authority = spec->authority,
                                     .links_certificates = spec->links_certificates };
    return copy;
}

void spec_free(struct container_spec *spec) {
    if (!spec) return;
    for (size_t i = 0; i < spec->layer_count; i++) free((void *)spec->layers[i]);
    free((void *)spec->layers);
    free((void *)spec->hostname);
    free((void *)spec->tenant);
    free(spec);
}

/* One event a turn, because the holder may remove the container from either. */
static void notify(void *ctx) {
    struct container *container = ctx;
    if (!container->events || container->removing || container->runtime->closing) return;
    if (container->owes_started) {
        container->owes_started = false;
        if (container->owes_ended) task_schedule(&container->notify);
        container->events->started(container->ctx, container->failure.reason ? &container->failure : NULL);
    } else if (container->owes_ended) {
        container->owes_ended = false;
        container->events->ended(container->ctx);
    }
}

static struct container *container_new(struct runtime *runtime) {
    struct container *container = mem_new(struct container);
    container->runtime = runtime;
    container->phase = PHASE_OVER;
    container->report_fd = -1;
    container->notify = (struct task){ .loop = runtime->loop, .run = notify, .ctx = container };
    life_init(&container->life);
    return container;
}

static void enlist(struct container *container) {
    struct runtime *runtime = container->runtime;
    const struct entry *entry = &container->life.entry;
    size_t *count = map_get(&runtime->tenants, entry->tenant);
    if (!count) map_put(&runtime->tenants, entry->tenant, count = mem_new(size_t));
    ++*count;
    map_put(&runtime->containers, entry->id, container);
    container->listed = true;
}

static void stop_waiting(struct container *container) {
    watch_free(take_ptr(&container->watch));
    timer_free(take_ptr(&container->deadline));
    drop_fd(&container->report_fd);
}

static void container_free(struct container *container) {
    struct runtime *runtime = container->runtime;
    if (container->listed) {
        map_remove(&runtime->containers, container->life.entry.id);
        size_t *count = map_get(&runtime->tenants, container->life.entry.tenant);
        if (--*count == 0 && !runtime->sweep_due) {
            runtime->sweep_due = true;
            timer_start(runtime->sweep, TENANT_LINGER_MS);
        }
    }
    stop_waiting(container);
    task_cancel(&container->notify);
    spec_free(container->spec);
    life_free(&container->life);
    free(container);
}

void containers_sweep(void *ctx) {
    struct runtime *runtime = ctx;
    runtime->sweep_due = false;
    MAP_FOREACH(tenant, &runtime->tenants) {
        if (*(size_t *)tenant->value > 0) continue;
        scoped(drop_mem) char *group = life_tenant_group(tenant->key), *name = mem_strdup(tenant->key);
        tree_remove_if_empty(&runtime->host.tree, group);
        free(map_remove(&runtime->tenants, name));
    }
}

/* Releases run one at a time: a burst of subvolume deletions stalls the pool, and would take every pool thread. */

static void release_first(struct runtime *runtime);

static void release_work(void *ctx) {
    struct container *container = ctx;
    struct err err;
    if (life_release(&container->runtime->host, &container->life, container->keep_disk, &err) == 0) return;
    log_error("cannot remove container %s: %s", container->life.entry.id, err.text);
    container->keep_disk = false;
}

static void release_done(void *ctx) {
    struct container *container = ctx;
    struct runtime *runtime = container->runtime;
    const char *disk = container->life.entry.disk;
    if (container->keep_disk && *disk)
        text_copy_into(runtime->spare_disks[runtime->spare_count++], SPAWN_DISK_PATH_BYTES, disk);
    loop_fn *removed = container->removed;
    void *removed_ctx = container->removed_ctx;
    TAILQ_REMOVE(&runtime->releasing, container, link);
    container_free(container);
    runtime->chores--;
    release_first(runtime);
    if (removed) removed(removed_ctx);
}

static void release_first(struct runtime *runtime) {
    struct container *container = TAILQ_FIRST(&runtime->releasing);
    if (!container) return;
    container->keep_disk = container->life.entry.sandbox && runtime->spare_count < SPARE_DISKS_MAX;
    loop_work(runtime->loop, release_work, release_done, container);
}

static void release(void *ctx) {
    struct container *container = ctx;
    struct runtime *runtime = container->runtime;
    stop_waiting(container);
    container->phase = PHASE_RELEASING;
    TAILQ_INSERT_TAIL(&runtime->releasing, container, link);
    if (TAILQ_FIRST(&runtime->releasing) == container) release_first(runtime);
}

static void set_deadline(struct container *container, loop_fn *passed, uint64_t after_ms) {
    timer_free(container->deadline);
    container->deadline = timer_new(container->runtime->loop, passed, container);
    timer_start(container->deadline, after_ms);
}

static int watch_for(struct container *container, int fd, watch_fn *readable, struct err *err) {
    if (!(container->watch = watch_new(container->runtime->loop, fd, readable, container, err))) return -1;
    watch_set(container->watch, WATCH_READ);
    return 0;
}

static void on_kill_slow(void *ctx) {
    struct container *container = ctx;
    life_hasten_end(&container->runtime->host, &container->life);
    if (container->removing) set_deadline(container, release, KILL_TIMEOUT_MS);
}

void container_kill(struct container *container) {
    if (container->phase != PHASE_RUNNING) return;
    life_kill(&container->life);
    container->life.killed = true;
    struct err err;
    if (container_set_frozen(container, false, &err) < 0) log_error("cannot end a sleeping container: %s", err.text);
    set_deadline(container, on_kill_slow, KILL_SLOW_MS);
}

/* Takes a container that is being removed one step further. */
static void wind_up(struct container *container) {
    if (container->phase == PHASE_OVER)
        release(container);
    else
        container_kill(container);
}

static void on_ended(void *ctx, unsigned events) {
    struct container *container = ctx;
    stop_waiting(container);
    container->phase = PHASE_OVER;
    container->owes_ended = true;
    if (container->removing)
        wind_up(container);
    else
        task_schedule(&container->notify);
}

/* It has failed if container->failure is set. */
static void finish_start(struct container *container) {
    stop_waiting(container);
    struct life *life = &container->life;
    struct err err;
    bool is_taken = life->entry.blank && !text_equal(life->entry.id, life->entry.name) && !container->failure.reason;
    if (is_taken && life_assign(&container->runtime->host, life, container->runtime->uts_fd, &err) < 0)
        container->failure = err;
    spec_free(take_ptr(&container->spec));
    container->runtime->starting--;
    bool running =
        !container->failure.reason && watch_for(container, container->life.pidfd, on_ended, &container->failure) == 0;
    container->phase = running ? PHASE_RUNNING : PHASE_OVER;
    if (!running) life_kill(&container->life);
    if (container->removing)
        wind_up(container);
    else
        task_schedule(&container->notify);
}

static void on_report(void *ctx, unsigned events) {
    struct container *container = ctx;
    struct err err;
    if (life_confirm(&container->runtime->host, &container->life, container->report_fd, &err) < 0)
        container->failure = err;
    finish_start(container);
    start_queued(container->runtime);
}

static void on_start_overdue(void *ctx) {
    struct container *container = ctx;
    err_set(&container->failure, ERR_DEADLINE_EXCEEDED, 0,
            "the container did not start in %d seconds; see whether the node's disk is stalled",
            START_TIMEOUT_MS / 1000);
    finish_start(container);
    start_queued(container->runtime);
}

static void launch(struct container *container) {
    struct err err;
    container->report_fd = life_launch(&container->runtime->host, &container->life, container->spec, &err);
    if (container->report_fd >= 0 && watch_for(container, container->report_fd, on_report, &err) == 0) {
        set_deadline(container, on_start_overdue, START_TIMEOUT_MS);
        return;
    }
    container->failure = err;
    finish_start(container);
}

static void make_disk_work(void *ctx) {
    struct container *container = ctx;
    struct err err;
    if (life_make_disk(&container->runtime->host, &container->life, &err) < 0) container->failure = err;
}

static void make_disk_done(void *ctx) {
    struct container *container = ctx;
    if (container->failure.reason)
        finish_start(container);
    else
        launch(container);
    start_queued(container->runtime);
}

static void start_queued(struct runtime *runtime) {
    struct container *container;
    while (runtime->starting < STARTING_MAX && !runtime->closing && (container = TAILQ_FIRST(&runtime->queued))) {
        TAILQ_REMOVE(&runtime->queued, container, link);
        container->phase = PHASE_STARTING;
        runtime->starting++;
        struct entry *entry = &container->life.entry;
        if (entry->sandbox && runtime->spare_count == 0) {
            loop_work(runtime->loop, make_disk_work, make_disk_done, container);
            continue;
        }
        if (entry->sandbox) text_copy(entry->disk, runtime->spare_disks[--runtime->spare_count]);
        launch(container);
    }
}

static struct container *start(struct runtime *runtime, const struct container_spec *spec, bool blank,
                               const struct container_events *events, void *ctx) {
    struct container *container = container_new(runtime);
    container->events = events;
    container->ctx = ctx;
    container->owes_started = true;
    if (spec->sandbox && runtime->crowding.reason) container->failure = runtime->crowding;
    if (life_describe(&container->life, spec, &container->failure) == 0 && map_get(&runtime->containers, spec->id))
        err_set(&container->failure, ERR_ALREADY_EXISTS, 0, "%s has a container already", spec->id);
    if (container->failure.reason) {
        TAILQ_INSERT_TAIL(&runtime->refused, container, link);
        task_schedule(&container->notify);
        return container;
    }
    container->life.entry.blank = blank;
    enlist(container);
    container->spec = spec_copy(spec);
    container->phase = PHASE_QUEUED;
    TAILQ_INSERT_TAIL(&runtime->queued, container, link);
    start_queued(runtime);
    return container;
}

struct container *container_start_blank(struct runtime *runtime, const struct container_spec *spec,
                                        const struct container_events *events, void *ctx) {
    return start(runtime, spec, true, events, ctx);
}

/* A blank one that runs, or is on its way. If it has just died, it is removed. */
static bool hand_over(struct container *container, const struct container_spec *spec) {
    struct runtime *runtime = container->runtime;
    struct entry *entry = &container->life.entry;
    text_copy(entry->id, spec->id);
    buf_append(&entry->record, spec->record);
    struct err err;
    if (container->phase == PHASE_RUNNING && life_assign(&runtime->host, &container->life, runtime->uts_fd, &err) < 0) {
        log_warn("%s", err.text);
        text_copy(entry->id, entry->name);
        container_remove(container, NULL, NULL);
        return false;
    }
    map_put(&runtime->containers, entry->id, map_remove(&runtime->containers, entry->name));
    container->owes_started = true;
    if (container->phase == PHASE_RUNNING) task_schedule(&container->notify);
    return true;
}

struct container *container_start(struct runtime *runtime, const struct container_spec *spec,
                                  const struct container_events *events, void *ctx) {
    bool may_be_ready = spec->sandbox && runtime->stock && !runtime->crowding.reason && registry_is_name(spec->id) &&
                        spec->record.len <= CONTAINER_RECORD_BYTES_MAX && !map_get(&runtime->containers, spec->id);
    struct container *container = may_be_ready ? stock_take(runtime->stock, spec) : NULL;
    if (!container || !hand_over(container, spec)) return start(runtime, spec, false, events, ctx);
    container->events = events;
    container->ctx = ctx;
    return container;
}

void container_remove(struct container *container, loop_fn *removed, void *ctx) {
    struct runtime *runtime = container->runtime;
    assert(!container->removing);
    container->removing = true;
    container->removed = removed;
    container->removed_ctx = ctx;
    runtime->chores++;
    if (runtime->stock && container->life.entry.sandbox && !container->life.entry.blank) stock_hurry(runtime->stock);
    if (!container->listed) TAILQ_REMOVE(&runtime->refused, container, link);
    if (container->phase == PHASE_QUEUED) {
        TAILQ_REMOVE(&runtime->queued, container, link);
        container->phase = PHASE_OVER;
    }
    wind_up(container);
}

static int recover_one(void *ctx, struct entry *entry, struct err *err) {
    struct runtime *runtime = ctx;
    struct container *container = container_new(runtime);
    container->life.entry = *entry;
    enlist(container);
    if (life_recover(&runtime->host, &container->life, err) < 0) {
        if (err->reason != ERR_FILE_NOT_FOUND || life_release(&runtime->host, &container->life, false, err) < 0)
            return err_wrap(err, "cannot take over container %s", entry->id);
        container_free(container);
        return 0;
    }
    if (!entry->blank) STAILQ_INSERT_TAIL(&runtime->left, container, left);
    container->owes_ended = container->life.pidfd < 0;
    if (container->owes_ended) return 0;
    container->phase = PHASE_RUNNING;
    return watch_for(container, container->life.pidfd, on_ended, err);
}

int containers_recover(struct runtime *runtime, struct err *err) {
    if (registry_recover(&runtime->host.registry, recover_one, runtime, err) < 0) return -1;
    return tree_prune(&runtime->host.tree, err);
}

struct container *container_adopt(struct runtime *runtime) {
    struct container *container = STAILQ_FIRST(&runtime->left);
    if (container) STAILQ_REMOVE_HEAD(&runtime->left, left);
    return container;
}

void container_set_events(struct container *container, const struct container_events *events, void *ctx) {
    container->events = events;
    container->ctx = ctx;
    task_schedule(&container->notify);
}

void containers_free(struct runtime *runtime) {
    for (struct container *container; (container = TAILQ_FIRST(&runtime->refused));) {
        TAILQ_REMOVE(&runtime->refused, container, link);
        container_free(container);
    }
    MAP_FOREACH(entry, &runtime->containers) container_free(entry->value);
}
