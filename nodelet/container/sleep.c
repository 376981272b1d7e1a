/* Putting a workspace's container by: freezing it, taking its memory back, and writing its disk out. */
#include "common/base/mem.h"
#include "nodelet/container/cgroup/dormancy.h"
#include "nodelet/container/internal.h"

#include <sys/sysinfo.h>

int container_set_frozen(struct container *container, bool frozen, struct err *err) {
    struct life *life = &container->life;
    if (frozen == life->frozen || (frozen && life->killed)) return 0;
    scoped(drop_mem) char *group = life_group(&container->life);
    if (dormancy_freeze(&container->runtime->host.tree, group, frozen, err) < 0) return -1;
    life->frozen = frozen;
    return 0;
}

bool container_is_frozen(const struct container *container) { return container->life.frozen; }

bool container_is_still(const struct container *container) {
    scoped(drop_mem) char *group = life_group(&container->life);
    return dormancy_read(&container->runtime->host.tree, group) == DORMANCY_FROZEN;
}

bool container_node_has_swap(void) {
    struct sysinfo node;
    return sysinfo(&node) == 0 && node.freeswap > 0;
}

/* The job's record is its cgroup's name. */
static int reclaim(const struct job *job, struct err *err) {
    scoped(drop_mem) char *group = mem_copy(job->record.ptr, job->record.len);
    return dormancy_reclaim(&job->runtime->host.tree, group, job->limits.memory_bytes, err);
}

void container_reclaim(struct container *container, uint64_t memory_limit_bytes, disk_done_fn *done, void *ctx) {
    struct job *job = job_new(container->runtime, container_id(container), reclaim, done, ctx);
    scoped(drop_mem) char *group = life_group(&container->life);
    buf_append(&job->record, slice_str(group));
    job->limits.memory_bytes = memory_limit_bytes;
    job_submit(job);
}

/* btrfs cannot sync one subvolume. */
static int flush(const struct job *job, struct err *err) { return pool_flush(&job->runtime->host.pool, err); }

void container_flush(struct runtime *runtime, const char *id, disk_done_fn *done, void *ctx) {
    job_submit(job_new(runtime, id, flush, done, ctx));
}
