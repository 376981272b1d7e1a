#include "nodelet/calls/archive.h"

#include "common/base/text.h"
#include "nodelet/calls/snapshot.h"
#include "nodelet/snapshot/view.h"
#include "nodelet/tree/run.h"

typedef Bothy__V1__SnapshotServiceDiffRequest DiffRequest;
typedef Bothy__V1__SnapshotServiceImportRequest ImportRequest;

struct archive {
    struct call *call;
    struct hold *hold;
    struct turns *turns;
    struct turn turn;
    char *tenant;
    struct timer *patience;
    struct task step;
    bool joined;
    bool waiting; /* A view is being opened or committed, which cannot be cancelled. */
    struct tree_job job;
    struct snapshot_view *views[TREE_DISKS_MAX];
    uint32_t view_count;
    struct tree_run *run;
};

static void finish(struct archive *archive, const struct err *err) {
    call_close(archive->call, err);
    for (size_t i = 0; i < TREE_DISKS_MAX; i++) snapshot_view_close(archive->views[i]);
    turns_leave(archive->turns, &archive->turn);
    task_cancel(&archive->step);
    timer_free(archive->patience);
    hold_release(archive->hold);
    free(archive->tenant);
    free(archive);
}

static void on_committed(void *ctx, const Bothy__V1__Snapshot *snapshot, const struct err *err) {
    struct archive *archive = ctx;
    if (snapshot && !snapshot->stored) return snapshot_await_store(archive->hold, snapshot, on_committed, archive);
    Bothy__V1__SnapshotServiceImportResponse response = BOTHY__V1__SNAPSHOT_SERVICE_IMPORT_RESPONSE__INIT;
    response.snapshot = (Bothy__V1__Snapshot *)snapshot;
    if (snapshot) call_send(archive->call, &response);
    finish(archive, err);
}

static void on_run_done(void *ctx, const struct err *err) {
    struct archive *archive = ctx;
    struct err gone;
    archive->run = NULL;
    /* This comes first: a disk that was destroyed under the program explains whatever that said. */
    for (uint32_t i = 0; i < archive->view_count; i++)
        if (snapshot_view_check(archive->views[i], &gone) < 0) return finish(archive, &gone);
    if (err || archive->job.task != TREE_IMPORT) return finish(archive, err);
    archive->waiting = true;
    snapshot_view_commit(take_ptr(&archive->views[0]), on_committed, archive);
}

static int start_run(struct archive *archive, struct err *err) {
    const Placement *placement = hold_placement(archive->hold);
    const struct image *image = hold_image(archive->hold, err);
    if (!image) return -1;
    struct tree_spec spec = { .job = archive->job, .layers = (const char *const *)image->layers };
    spec.job.layer_count = (uint32_t)image->layer_count;
    spec.job.disk_bytes = placement_limits(placement).disk_bytes;
    text_copy(spec.job.image.name, placement->image);
    text_copy(spec.job.image.digest, placement->image_digest);
    scoped(drop_mem) char *hostname = placement_hostname(placement);
    text_copy(spec.job.hostname, hostname);
    scoped(spawn_fds_close) struct spawn_fds mounts = { 0 };
    for (uint32_t i = 0; i < archive->view_count; i++) {
        if ((spec.disk_fds[i] = snapshot_view_mount(archive->views[i], err)) < 0) return -1;
        mounts.fd[mounts.count++] = spec.disk_fds[i];
    }
    return (archive->run = tree_run_start(&spec, archive->call, on_run_done, archive, err)) ? 0 : -1;
}

static void on_opened(void *ctx, struct snapshot_view *view, const struct err *err) {
    struct archive *archive = ctx;
    if (!view) return finish(archive, err);
    archive->views[archive->view_count++] = view;
    archive->waiting = false;
    task_schedule(&archive->step);
}

static void open_view(struct archive *archive, const void *request) {
    struct snapshots *snapshots = hold_snapshots(archive->hold);
    const char *id = hold_placement(archive->hold)->id;
    archive->waiting = true;
    if (archive->job.task != TREE_IMPORT) {
        const char *name = message_get_string(request, archive->view_count == 0 ? "snapshot" : "to_snapshot");
        return snapshot_view_open(snapshots, id, name, on_opened, archive);
    }
    const ImportRequest *import = request;
    const struct snapshot_request draft = { .name = import->name,
                                            .labels = MESSAGE_PAIRS(import->labels),
                                            .label_count = import->n_labels,
                                            .keep = import->keep,
                                            .replace = import->replace };
    snapshot_view_open_draft(snapshots, id, &draft, on_opened, archive);
}

static int plan(enum method_id method, const void *request, struct tree_job *job, struct err *err) {
    if (method == METHOD_SNAPSHOT_EXPORT) {
        *job = (struct tree_job){ .task = TREE_EXPORT, .disk_count = 1 };
    } else if (method == METHOD_SNAPSHOT_IMPORT) {
        const ImportRequest *import = request;
        *job = (struct tree_job){ .task = TREE_IMPORT, .disk_count = 1, .any_image = import->allow_other_image };
    } else {
        const DiffRequest *diff = request;
        if (!diff->snapshot[0])
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "`snapshot` is empty; name the snapshot to compare with");
        *job = (struct tree_job){ .task = TREE_DIFF, .disk_count = 2, .patches = diff->text };
    }
    return 0;
}

static int check_wanted(const struct archive *archive, struct err *err) {
    if (call_peer_closed(archive->call)) return err_set(err, ERR_CANCELED, 0, "the call was cancelled");
    if (hold_is_deleted(archive->hold))
        return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "the workspace has been deleted");
    return 0;
}

static int advance(struct archive *archive, struct err *err) {
    if (check_wanted(archive, err) < 0) return -1;
    if (archive->joined && !archive->turn.running) return 0;
    /* It stays in the queue, for the program. */
    const void *request;
    enum call_event event = call_peek(archive->call, &request, err);
    if (event == CALL_DONE) return err_set(err, ERR_MALFORMED, 0, "the request has no message; send one");
    if (event != CALL_MESSAGE) return event == CALL_FAILED ? -1 : 0;
    if (!archive->joined) {
        archive->joined = true;
        timer_start(archive->patience, ARCHIVE_TURN_WAIT_MS_MAX);
        if (plan(call_method(archive->call)->id, request, &archive->job, err) < 0) return -1;
        return turns_join(archive->turns, &archive->turn, err);
    }
    if (archive->view_count == archive->job.disk_count) return start_run(archive, err);
    open_view(archive, request);
    return 0;
}

static void step(void *ctx) {
    struct archive *archive = ctx;
    struct err err;
    if (archive->run) {
        if (check_wanted(archive, &err) < 0) tree_run_stop(archive->run, &err);
    } else if (!archive->waiting && advance(archive, &err) < 0) {
        finish(archive, &err);
    }
}

static void on_turn(void *ctx) {
    struct archive *archive = ctx;
    timer_stop(archive->patience);
    task_schedule(&archive->step);
}

static void on_impatience(void *archive) {
    struct err err;
    err_set(&err, ERR_RESOURCE_EXHAUSTED, 0,
            "the call has waited %d seconds behind other diffs, exports and imports; try again when they are over",
            ARCHIVE_TURN_WAIT_MS_MAX / 1000);
    err.retry_after_ms = TURNS_RETRY_MS;
    finish(archive, &err);
}

void archive_serve(struct turns *turns, struct hold *hold, struct call *call) {
    struct archive *archive = mem_new(struct archive);
    *archive = (struct archive){ .call = call,
                                 .hold = hold,
                                 .turns = turns,
                                 .tenant = mem_strdup(hold_placement(hold)->tenant),
                                 .patience = timer_new(call_loop(call), on_impatience, archive),
                                 .step = { .loop = call_loop(call), .run = step, .ctx = archive } };
    archive->turn = (struct turn){ .tenant = archive->tenant, .begun = on_turn, .ctx = archive };
    hold_watch(hold, step, archive);
    call_watch(call, step, archive);
}
