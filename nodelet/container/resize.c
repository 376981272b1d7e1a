/* Changing the limits of a workspace while it runs. Steps that lower a limit can be refused, and so can taking back a
 * step that raised one. So the lowering comes first, and what is taken back after a refusal is always a lowering. */
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/cgroup/dormancy.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/spool.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/internal.h"

#include <fcntl.h>
#include <sys/vfs.h>

typedef int step_fn(const struct job *job, const struct container_limits *limits, struct err *err);

static int refuse(const char *what, uint64_t limit_bytes, uint64_t used_bytes, const char *remedy, struct err *err) {
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "%s cannot be lowered to %s while %s is in use; %s, or ask for more", what,
                   text_size(limit_bytes).text, text_size(used_bytes).text, remedy);
}

static int check_disk(const struct pool *pool, uint64_t subvolume_id, uint64_t limit_bytes, struct err *err) {
    scoped(drop_fd) int usage_fd = pool_open_usage(pool, subvolume_id, err);
    uint64_t used_bytes;
    if (usage_fd < 0 || pool_read_usage(pool, subvolume_id, usage_fd, &used_bytes, err) < 0) return -1;
    if (used_bytes <= limit_bytes) return 0;
    /* Until then, what was deleted still counts, and what is being written may count twice. */
    if (pool_flush(pool, err) < 0 || pool_read_usage(pool, subvolume_id, usage_fd, &used_bytes, err) < 0) return -1;
    return used_bytes <= limit_bytes ? 0 : refuse("the disk", limit_bytes, used_bytes, "delete some files", err);
}

static int resize_disk(const struct job *job, const struct container_limits *limits, struct err *err) {
    const struct pool *pool = &job->runtime->host.pool;
    uint64_t subvolume_id;
    scoped(drop_fd) int fd = subvolume_open(pool->root_fd, job_path(job, POOL_DISKS).text, &subvolume_id, err);
    bool lowers = limits->disk_bytes < job->old_limits.disk_bytes;
    if (fd < 0 || (lowers && check_disk(pool, subvolume_id, limits->disk_bytes, err) < 0)) return -1;
    return subvolume_set_quota(fd, limits->disk_bytes, err);
}

static int resize_spool(const struct job *job, const struct container_limits *limits, struct err *err) {
    scoped(drop_fd) int fd =
        spool_open(job->runtime->host.pool.root_fd, job_path(job, POOL_SPOOLS).text, limits->output_bytes, err);
    return fd < 0 ? -1 : 0;
}

static int resize_shm(const struct job *job, const struct container_limits *limits, struct err *err) {
    scoped(drop_fd) int fd = life_open_inside(job->life, "dev/shm", O_PATH | O_DIRECTORY, err);
    if (fd < 0) return -1;
    scoped(drop_mem) char *size = mem_printf("%ju", (uintmax_t)limits->shm_bytes);
    if (mounts_change(fd, "size", size, err) == 0) return 0;
    struct statfs shm;
    uint64_t used_bytes = fstatfs(fd, &shm) == 0 ? (shm.f_blocks - shm.f_bfree) * (uint64_t)shm.f_bsize : 0;
    if (used_bytes <= limits->shm_bytes) return -1;
    return refuse("/dev/shm", limits->shm_bytes, used_bytes, "delete some of its files", err);
}

static int resize_memory(const struct job *job, const struct container_limits *limits, struct err *err) {
    const struct host *host = &job->runtime->host;
    scoped(drop_mem) char *group = life_group(job->life);
    struct group_memory memory;
    for (int attempt = 0;; attempt++) {
        if (group_read_memory(&host->tree, group, &memory, err) < 0) return -1;
        /* If no reclaim could be enough, the workspace keeps its cache. What a sleep put in swap must fit too. */
        uint64_t kept_bytes = memory.anonymous_bytes + memory.shared_bytes + dormancy_swapped_bytes(&host->tree, group);
        if (kept_bytes > limits->memory_bytes && limits->memory_bytes < memory.limit_bytes) {
            memory.used_bytes = kept_bytes;
            break;
        }
        if (attempt == 2) break;
        /* Pages that wait to be written cannot be reclaimed. */
        if (attempt == 1 && pool_flush(&host->pool, err) < 0) return -1;
        if (group_limit_memory(&host->tree, group, limits, &memory, err) == 0)
            return life_show_memory(host, job->life, err);
        if (err->reason != ERR_FAILED_PRECONDITION) return -1;
    }
    return refuse("the memory", limits->memory_bytes, memory.used_bytes, "end some processes", err);
}

static int resize_cpu(const struct job *job, const struct container_limits *limits, struct err *err) {
    scoped(drop_mem) char *group = life_group(job->life);
    if (group_limit(&job->runtime->host.tree, group, HIERARCHY_CPU, limits, err) < 0) return -1;
    return life_show_cores(job->life, limits->cpu_millicores, err);
}

static int resize_pids(const struct job *job, const struct container_limits *limits, struct err *err) {
    scoped(drop_mem) char *group = life_group(job->life);
    return group_limit(&job->runtime->host.tree, group, HIERARCHY_PIDS, limits, err);
}

/* Limits of a container that has ended are set by the next one's start. */
static int take_step(const struct job *job, step_fn *step, const struct container_limits *limits, struct err *err) {
    if (step != resize_disk && !job->life) return 0;
    return step(job, limits, err) == 0 || err->reason == ERR_WORKSPACE_NOT_RUNNING ? 0 : -1;
}

static int resize(const struct job *job, struct err *err) {
    const struct container_limits *old = &job->old_limits, *new = &job->limits;
    const struct {
        step_fn *step;
        uint64_t from, to;
    } rows[] = {
        { resize_disk, old->disk_bytes, new->disk_bytes },
        { resize_shm, old->shm_bytes, new->shm_bytes },
        { resize_memory, old->memory_bytes, new->memory_bytes },
        { resize_cpu, old->cpu_millicores, new->cpu_millicores },
        { resize_spool, old->output_bytes, new->output_bytes },
        { resize_pids, old->pids, new->pids },
    };
    step_fn *steps[COUNT_OF(rows)];
    size_t count = 0, done = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].to < rows[i].from) steps[count++] = rows[i].step;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].to > rows[i].from) steps[count++] = rows[i].step;
    while (done < count && take_step(job, steps[done], new, err) == 0) done++;
    if (done == count) return 0;
    struct err second;
    for (size_t i = done + 1; i-- > 0;) /* The step that failed may have been taken in part. */
        if (take_step(job, steps[i], old, &second) < 0)
            log_error("cannot restore a limit of %s before its next start: %s", job->id, second.text);
    return -1;
}

void container_resize(struct runtime *runtime, const char *id, const struct container_limits *old_limits,
                      const struct container_limits *limits, disk_done_fn *done, void *ctx) {
    struct job *job = job_new(runtime, id, resize, done, ctx);
    const struct container *container = map_get(&runtime->containers, id);
    job->life = container && container->phase == PHASE_RUNNING ? &container->life : NULL;
    job->old_limits = *old_limits;
    job->limits = *limits;
    if (runtime->crowding.reason && limits->disk_bytes > old_limits->disk_bytes) job->failure = runtime->crowding;
    job_submit(job);
}
