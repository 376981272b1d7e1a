#include "scheduler/worker/task/steps.h"

#include "common/base/text.h"
#include "scheduler/worker/work.h"
#include "tools/sdk/c/calls/request.h"

#define HALT_GRACE_MS 1000
#define SNAPSHOTS_PER_PAGE 1000
#define TASK_STEP(name) BOTHY__INTERNAL__V1__TASK_STEP__TASK_STEP_##name

char *task_take_snapshot(struct job *job, const char *suffix, bool waits_for_store, struct err *err) {
    const Task *task = job->order->task;
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__SnapshotServiceCreateRequest *request = request_of(
        &pool, METHOD_SNAPSHOT_CREATE, task->workspace_id, pool_keep(&pool, mem_printf("task-%s%s", task->id, suffix)));
    request->keep = request->replace = true;
    request->store_later = !waits_for_store;
    const char *labels[] = { pool_keep(&pool, mem_printf(TASK_LABEL "=%s", task->id)), NULL };
    const Bothy__V1__SnapshotServiceCreateResponse *response =
        request_set_pairs(&pool, request, "labels", labels, NULL, err) < 0
            ? NULL
            : api_call(job, METHOD_SNAPSHOT_CREATE, request, err);
    if (response && !response->snapshot) err_set(err, ERR_INTERNAL, 0, "the cluster gave no snapshot");
    return response && response->snapshot ? response->snapshot->id : NULL;
}

/* One that cannot be deleted is only in the way. */
static void delete_earlier_snapshots(struct job *job) {
    const Task *task = job->order->task;
    scoped(pool_free) struct pool pool = { 0 };
    struct err ignored;
    Bothy__V1__SnapshotServiceListRequest *request = request_of(&pool, METHOD_SNAPSHOT_LIST, task->workspace_id);
    request->page_size = SNAPSHOTS_PER_PAGE;
    const Bothy__V1__SnapshotServiceListResponse *page = api_call(job, METHOD_SNAPSHOT_LIST, request, &ignored);
    for (size_t i = 0; page && i < page->n_snapshots; i++) {
        const Bothy__V1__Snapshot *snapshot = page->snapshots[i];
        const char *owner = message_pairs_get(MESSAGE_PAIRS(snapshot->labels), snapshot->n_labels, TASK_LABEL);
        if (owner && !text_equal(owner, task->id))
            (void)api_call(job, METHOD_SNAPSHOT_DELETE,
                           request_of(&pool, METHOD_SNAPSHOT_DELETE, task->workspace_id, snapshot->id), &ignored);
    }
}

static int start(struct job *job, struct err *err) {
    delete_earlier_snapshots(job);
    char *id = task_take_snapshot(job, "", true, err);
    return id ? (job->findings.snapshot = id, 0) : -1;
}

static int halt(struct job *job, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__WorkspaceServiceStopRequest *request =
        request_of(&pool, METHOD_WORKSPACE_STOP, job->order->task->workspace_id);
    request->grace_period = request_duration(&pool, HALT_GRACE_MS);
    return api_call(job, METHOD_WORKSPACE_STOP, request, err) ? 0 : err_wrap(err, "its workspace was not stopped");
}

static int roll_back(struct job *job, struct err *err) {
    const Task *task = job->order->task;
    scoped(pool_free) struct pool pool = { 0 };
    return api_exchange(job,
                        &(struct exchange){ METHOD_SNAPSHOT_RESTORE, request_of(&pool, METHOD_SNAPSHOT_RESTORE,
                                                                                task->workspace_id, task->snapshot) },
                        err);
}

int work_task(struct job *job, struct err *err) {
    if (!job->order->task) return err_set(err, ERR_TASK_NOT_FOUND, 0, "the task has gone");
    switch (job->order->plan->task_step) {
    case TASK_STEP(START): return start(job, err);
    case TASK_STEP(SURVEY): return task_survey(job, err);
    case TASK_STEP(HALT): return halt(job, err) < 0 ? -1 : task_survey(job, err);
    case TASK_STEP(VERIFY): return task_verify(job, err);
    case TASK_STEP(ROLL_BACK): return roll_back(job, err);
    default:
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "the worker does not know this step of a task; upgrade it");
    }
}
