#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/loopdev.h"
#include "nodelet/container/internal.h"

#include <errno.h>
#include <sys/file.h>

#define POOL_FILE "pool.img"
#define GAUGE_EVERY_MS 10000
#define TRIAL_TENANT "bothy-trial"
#define TRIAL_TIMEOUT_MS 60000

static int lock_directory(const char *state_dir, char **ret_dir, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/runtime", state_dir), *dir = realpath(path, NULL);
    scoped(drop_fd) int fd = dir ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0) return err_set(err, errno == ENOENT ? ERR_FILE_NOT_FOUND : ERR_INTERNAL, errno, "cannot open %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "a nodelet is using %s; stop it first", dir);
    *ret_dir = take_ptr(&dir);
    return take_fd(&fd);
}

static int open_directories(struct runtime *runtime, const char *state_dir, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/runtime", state_dir);
    if (fs_make_dirs(AT_FDCWD, path, 0700, err) < 0) return -1;
    if ((runtime->lock_fd = lock_directory(state_dir, &runtime->dir, err)) < 0) return -1;
    if ((runtime->network_fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)) < 0 ||
        (runtime->uts_fd = open("/proc/thread-self/ns/uts", O_RDONLY | O_CLOEXEC)) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot open this process's namespaces in /proc");
    return registry_open(&runtime->host.registry, runtime->dir, err);
}

static int check_gauge(const struct job *job, struct err *err) {
    return gauge_check(&job->runtime->gauge, &job->runtime->host.pool, err);
}

static void on_gauge_checked(void *ctx, const struct err *err) {
    struct runtime *runtime = ctx;
    /* A full pool has been logged. */
    if (err && err->reason != ERR_DISK_FULL) log_warn("cannot check that the pool's quotas are kept: %s", err->text);
    timer_start(runtime->gauge_timer, GAUGE_EVERY_MS);
}

static void on_gauge_due(void *runtime) {
    job_submit(job_new(runtime, "pool", check_gauge, on_gauge_checked, runtime));
}

static int open_pool(struct runtime *runtime, struct err *err) {
    scoped(drop_mem) char *file = mem_printf("%s/" POOL_FILE, runtime->dir);
    if (pool_open(&runtime->host.pool, file, runtime->pool_bytes, err) < 0) return -1;
    on_gauge_checked(runtime, gauge_check(&runtime->gauge, &runtime->host.pool, err) < 0 ? err : NULL);
    return 0;
}

static int run_trial(struct host *host, struct life *life, const struct container_spec *spec, struct err *err) {
    if (life_describe(life, spec, err) < 0 || life_make_disk(host, life, err) < 0) return -1;
    scoped(drop_fd) int report_fd = life_launch(host, life, spec, err);
    if (report_fd < 0) return -1;
    if (!kernel_await(report_fd, TRIAL_TIMEOUT_MS)) return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "it hangs");
    if (life_confirm(host, life, report_fd, err) < 0) return -1;
    /* The socket closes when init is executed; a second report says why it was not. */
    struct spawn_report second;
    scoped(spawn_fds_close) struct spawn_fds none = { 0 };
    if (kernel_await(report_fd, TRIAL_TIMEOUT_MS) && spawn_receive(report_fd, &second, sizeof second, &none) > 0)
        return err_set(err, second.err.reason, 0, "%s", second.err.text);
    return 0;
}

/* Starts a container with no image, which uses every feature together. */
static int try_container(struct runtime *runtime, struct err *err) {
    char id[ID_CHARS + 1];
    crypto_random_word(id, ID_CHARS);
    static const struct container_authority authority = { .pem = "so that the network is tried too" };
    const struct container_spec spec = {
        .id = id,
        .tenant = TRIAL_TENANT,
        .hostname = id,
        .authority = &authority,
        .limits = { .cpu_millicores = 1000,
                    .pids = 16,
                    .memory_bytes = 64 * MIB,
                    .shm_bytes = MIB,
                    .disk_bytes = 64 * MIB },
        .sandbox = true,
    };
    scoped(life_free) struct life life;
    int result = run_trial(&runtime->host, &life, &spec, err);
    life_kill(&life);
    struct err ignored; /* After a failure, the first error is the one to tell. */
    if (life_release(&runtime->host, &life, false, result < 0 ? &ignored : err) < 0) result = -1;
    scoped(drop_mem) char *group = life_tenant_group(TRIAL_TENANT);
    tree_remove_if_empty(&runtime->host.tree, group);
    if (result == 0 || err->reason == ERR_UNSUPPORTED_MACHINE) return result;
    /* Tenants can fill the pool, and only a nodelet that starts can delete their workspaces. */
    if (err->reason == ERR_DISK_FULL || err->reason == ERR_NO_CAPACITY) return 0;
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                   "a trial container did not start (%s); run as root on the host itself, with a stock kernel",
                   err->text);
}

static int recover(struct runtime *runtime, struct err *err) {
    if (containers_recover(runtime, err) < 0 || disks_recover(runtime, err) < 0) return -1;
    MAP_FOREACH(entry, &runtime->containers)
        if (((struct container *)entry->value)->life.entry.blank) container_remove(entry->value, NULL, NULL);
    return 0;
}

struct progress {
    check_report_fn *report;
    void *ctx;
    struct err latest, *first;
    bool failed;
};

static bool note(struct progress *progress, const char *name, int result) {
    if (result < 0 && !progress->failed) *progress->first = progress->latest;
    progress->failed = progress->failed || result < 0;
    if (progress->report) progress->report(progress->ctx, name, result < 0 ? &progress->latest : NULL);
    return result >= 0;
}

/* Goes on past a failure wherever the next step does not rest on it, so that a check finds all that it can. */
static void take_steps(struct runtime *runtime, const char *state_dir, struct progress *progress) {
    struct host *host = &runtime->host;
    struct err *err = &progress->latest;
    note(progress, "Linux 6.1 or newer", probe_kernel_version(err));
    note(progress, "seccomp", probe_seccomp(err));
    if (!note(progress, "root", probe_root(err))) return;
    note(progress, "namespaces", probe_namespaces(err));
    if (!note(progress, "state directories", open_directories(runtime, state_dir, err))) return;
    note(progress, "cgroups", tree_open(&host->tree, host->registry.key, host->registry.own_fd, err));
    note(progress, "btrfs on a loop device", open_pool(runtime, err));
    if (progress->failed) return;
    note(progress, "a container on an ID-mapped overlay", recover(runtime, err) < 0 ? -1 : try_container(runtime, err));
}

struct runtime *runtime_open_reporting(struct loop *loop, const struct runtime_settings *settings,
                                       check_report_fn *report, void *ctx, struct err *err) {
    struct runtime *runtime = mem_new(struct runtime);
    *runtime = (struct runtime){
        .loop = loop,
        .lock_fd = -1,
        .network_fd = -1,
        .uts_fd = -1,
        .pool_bytes = settings->pool_bytes,
        .host = { .registry = { .all_fd = -1, .own_fd = -1 },
                  .pool = { .root_fd = -1, .quotas_fd = -1 },
                  .spawner = { .pool = &runtime->host.pool, .fd = -1 } },
        .sweep = timer_new(loop, containers_sweep, runtime),
        .gauge_timer = timer_new(loop, on_gauge_due, runtime),
        .round = timer_new(loop, round_make, runtime),
    };
    runtime->stock = stock_new(runtime, settings->ready_max, settings->ready_lifetime_ms);
    STAILQ_INIT(&runtime->left);
    STAILQ_INIT(&runtime->jobs);
    TAILQ_INIT(&runtime->queued);
    TAILQ_INIT(&runtime->releasing);
    TAILQ_INIT(&runtime->refused);
    struct progress progress = { .report = report, .ctx = ctx, .first = err };
    take_steps(runtime, settings->state_dir, &progress);
    if (progress.failed) {
        runtime_close(runtime);
        return NULL;
    }
    round_make(runtime);
    return runtime;
}

struct runtime *runtime_open(struct loop *loop, const struct runtime_settings *settings, struct err *err) {
    return runtime_open_reporting(loop, settings, NULL, NULL, err);
}

void runtime_close(struct runtime *runtime) {
    if (!runtime) return;
    runtime->closing = true;
    stock_free(take_ptr(&runtime->stock));
    while (runtime->starting > 0 || runtime->chores > 0) loop_turn(runtime->loop);
    containers_sweep(runtime);
    containers_free(runtime);
    map_clear(&runtime->tenants, free);
    timer_free(runtime->sweep);
    timer_free(runtime->gauge_timer);
    timer_free(runtime->round);
    spawner_stop(&runtime->host.spawner);
    pool_close(&runtime->host.pool);
    tree_close(&runtime->host.tree);
    registry_close(&runtime->host.registry);
    drop_fd(&runtime->network_fd);
    drop_fd(&runtime->uts_fd);
    drop_fd(&runtime->lock_fd);
    free(runtime->dir);
    free(runtime);
}

int runtime_halt(const char *state_dir, struct err *err) {
    scoped(drop_mem) char *dir = NULL;
    scoped(drop_fd) int lock_fd = lock_directory(state_dir, &dir, err);
    if (lock_fd < 0) return err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
    scoped(registry_close) struct registry registry;
    if (registry_open(&registry, dir, err) < 0 || tree_destroy(registry.key, registry.own_fd, err) < 0 ||
        registry_destroy(&registry, err) < 0)
        return -1;
    /* The mounts went with the processes, and the loop device follows the last of them. */
    scoped(drop_mem) char *file = mem_printf("%s/" POOL_FILE, dir);
    return loopdev_await_release(file, err);
}
