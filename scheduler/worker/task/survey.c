/* What a task has changed. One diff of the whole disk, without text, finds every change; patches are then asked for
 * only where there is room for them. */
#include "common/base/clock.h"
#include "scheduler/worker/read/changes.h"
#include "scheduler/worker/task/steps.h"

#include <inttypes.h>

#define ASKED_PATHS 50
#define ASKED_BYTES (64 * KIB)
#define SENTENCES_MOST 32

typedef Bothy__V1__SnapshotServiceDiffRequest DiffRequest;

static void begin_diff(void *changes) { changes_clear(changes); }

static int take_changes(void *changes, const void *message, struct err *err) {
    const Bothy__V1__SnapshotServiceDiffResponse *response = message;
    for (size_t i = 0; i < response->n_changes; i++) changes_add(changes, response->changes[i]);
    return 0;
}

static int take_patches(void *changes, const void *message, struct err *err) {
    const Bothy__V1__SnapshotServiceDiffResponse *response = message;
    for (size_t i = 0; i < response->n_changes; i++) changes_add_patch(changes, response->changes[i]);
    return 0;
}

static int add_patches(struct job *job, DiffRequest request, struct changes *changes, enum placing placing,
                       struct err *err) {
    char *paths[ASKED_PATHS];
    request.paths = paths;
    request.text = true;
    const struct map *listed = &changes->sides[placing].listed;
    for (struct map_entry *entry = map_next(listed, "", NULL);
         entry && changes->patch_bytes + CHANGES_PATCH_BYTES_MAX <= CHANGES_PATCHES_BYTES_MAX;) {
        request.n_paths = 0;
        for (size_t bytes = 0; entry && request.n_paths < ASKED_PATHS && bytes < ASKED_BYTES;
             entry = map_next(listed, "", entry->key))
            if (change_may_have_patch(entry->value)) bytes += strlen(paths[request.n_paths++] = entry->key);
        struct exchange exchange = { METHOD_SNAPSHOT_DIFF, &request, .take = take_patches, .ctx = changes,
                                     .may_be_silent = true };
        if (request.n_paths && api_exchange(job, &exchange, err) < 0) return -1;
    }
    return 0;
}

static int find_changes(struct job *job, char *snapshot, struct changes *changes, struct err *err) {
    DiffRequest request = BOTHY__V1__SNAPSHOT_SERVICE_DIFF_REQUEST__INIT;
    request.workspace = job->order->task->workspace_id;
    request.snapshot = job->order->task->snapshot;
    request.to_snapshot = snapshot;
    struct exchange exchange = { METHOD_SNAPSHOT_DIFF, &request, NULL, take_changes, begin_diff, changes, true };
    if (api_exchange(job, &exchange, err) < 0) return -1;
    changes_end(changes);
    return add_patches(job, request, changes, PLACING_OUTSIDE, err) < 0
               ? -1
               : add_patches(job, request, changes, PLACING_INSIDE, err);
}

#define SAY(job, report, ...) \
    ((report)->skipped[(report)->n_skipped++] = stash_keep((job)->stash, mem_printf(__VA_ARGS__)))

static void say_what_is_skipped(struct job *job, const struct changes *changes, Bothy__V1__TaskReport *report) {
    const Bothy__V1__Workspace *workspace = workspace_get(job, job->order->task->workspace_id, &(struct err){ 0 });
    if (!job->order->task->verify[0]) SAY(job, report, "nothing was verified, since the task has no command for that");
    if (changes->service_count) SAY(job, report, "it changed services, whose definitions are not in the diff");
    for (size_t i = 0; workspace && i < workspace->n_mounts && report->n_skipped < SENTENCES_MOST / 2; i++)
        if (!workspace->mounts[i]->read_only)
            SAY(job, report, "what is mounted at %s is not in the diff, and a rollback leaves it as it is",
                workspace->mounts[i]->path);
    uint64_t unlisted = 0;
    for (size_t i = 0; i < COUNT_OF(changes->sides); i++)
        unlisted += changes->sides[i].count - changes->sides[i].listed.count;
    if (unlisted) SAY(job, report, "%" PRIu64 " changes are counted and judged, and too many to be listed", unlisted);
}

int task_survey(struct job *job, struct err *err) {
    const Task *task = job->order->task;
    scoped(scope_free) struct task_scope scope = { 0 };
    scoped(changes_clear) struct changes changes = { &scope };
    char *snapshot, *skipped[SENTENCES_MOST];
    if (scope_add(&scope.allowed, task->scope, task->n_scope, err) < 0 ||
        scope_add(&scope.ignored, task->ignore, task->n_ignore, err) < 0 ||
        !(snapshot = task_take_snapshot(job, "-end", false, err)) || find_changes(job, snapshot, &changes, err) < 0)
        return -1;
    scoped(drop_message) Bothy__V1__TaskReport *counted = changes_report(&changes);
    Bothy__V1__TaskReport report = *counted;
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    report.time = &now;
    report.snapshot = snapshot;
    report.skipped = skipped;
    say_what_is_skipped(job, &changes, &report);
    scoped(buf_free) struct buf diff = { 0 };
    changes_pack(&changes, &diff);
    char *digest = diff.len ? api_put_bytes(job, buf_slice(&diff), err) : "";
    if (!digest) SAY(job, &report, "the diff was not kept: %s", err->text);
    job->findings.diff_digest = digest ?: "";
    job->findings.report = job_keep(job, message_clone(&report));
    return 0;
}
