#include "nodelet/container/loan.h"

#include "common/base/log.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/internal.h"

#include <sys/param.h>

#define STEP_BYTES (2 * MIB)

struct loan {
    struct runtime *runtime;
    char id[CONTAINER_ID_MAX + 1];
    uint64_t disk_bytes;
    size_t borrowers;
};

/* A lent quota is one byte over a whole number of steps above the limit. So it is known for what it is even after the
 * nodelet that lent it has died. */
static bool is_lent(uint64_t disk_bytes, uint64_t quota_bytes) {
    return quota_bytes > disk_bytes && quota_bytes - disk_bytes <= LOAN_BYTES_MAX + 1 &&
           (quota_bytes - disk_bytes) % STEP_BYTES == 1;
}

uint64_t loan_quota_lent(uint64_t disk_bytes, uint64_t quota_bytes, uint64_t used_bytes) {
    if (quota_bytes != disk_bytes && !is_lent(disk_bytes, quota_bytes)) return quota_bytes;
    uint64_t over_bytes = MAX(used_bytes, disk_bytes) - disk_bytes;
    uint64_t lent_bytes = MIN(roundup(over_bytes, STEP_BYTES) + STEP_BYTES, LOAN_BYTES_MAX);
    return MAX(quota_bytes, disk_bytes + lent_bytes + 1);
}

uint64_t loan_quota_repaid(uint64_t disk_bytes, uint64_t quota_bytes) {
    return is_lent(disk_bytes, quota_bytes) ? disk_bytes : quota_bytes;
}

struct revision {
    const struct job *job;
    uint64_t subvolume_id;
    bool lends;
};

static int decide(void *ctx, uint64_t *ret_bytes, struct err *err) {
    const struct revision *revision = ctx;
    const struct pool *pool = &revision->job->runtime->host.pool;
    uint64_t disk_bytes = revision->job->limits.disk_bytes, quota_bytes, used_bytes;
    scoped(drop_fd) int usage_fd = pool_open_usage(pool, revision->subvolume_id, err);
    if (usage_fd < 0 || pool_read_usage(pool, revision->subvolume_id, usage_fd, &used_bytes, err) < 0 ||
        pool_read_quota(pool, revision->subvolume_id, &quota_bytes, err) < 0)
        return -1;
    *ret_bytes = revision->lends ? loan_quota_lent(disk_bytes, quota_bytes, used_bytes)
                                 : loan_quota_repaid(disk_bytes, quota_bytes);
    return *ret_bytes != quota_bytes;
}

static int revise(const struct job *job, bool lends, struct err *err) {
    struct revision revision = { .job = job, .lends = lends };
    scoped(drop_fd) int fd =
        subvolume_open(job->runtime->host.pool.root_fd, job_path(job, POOL_DISKS).text, &revision.subvolume_id, err);
    return fd < 0 ? -1 : subvolume_revise_quota(fd, decide, &revision, err);
}

static int lend(const struct job *job, struct err *err) { return revise(job, true, err); }

static int repay(const struct job *job, struct err *err) { return revise(job, false, err); }

static void submit(const struct loan *loan, job_fn *run, disk_done_fn *done, void *ctx) {
    struct job *job = job_new(loan->runtime, loan->id, run, done, ctx);
    job->limits.disk_bytes = loan->disk_bytes;
    job_submit(job);
}

struct loan *loan_take(struct container *container, uint64_t disk_bytes, disk_done_fn *done, void *ctx) {
    struct runtime *runtime = container->runtime;
    struct loan *loan = map_get(&runtime->loans, container_id(container));
    if (!loan) {
        loan = mem_new(struct loan);
        loan->runtime = runtime;
        text_copy(loan->id, container_id(container));
        map_put(&runtime->loans, loan->id, loan);
    }
    loan->disk_bytes = disk_bytes;
    loan->borrowers++;
    submit(loan, lend, done, ctx);
    return loan;
}

static void on_repaid(void *ctx, const struct err *err) {
    if (err && err->reason != ERR_FILE_NOT_FOUND) log_warn("a disk keeps a loan until its next start: %s", err->text);
}

void loan_repay(struct loan *loan) {
    if (!loan || --loan->borrowers > 0) return;
    submit(loan, repay, on_repaid, NULL);
    free(map_remove(&loan->runtime->loans, loan->id));
}
