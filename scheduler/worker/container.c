#include "scheduler/worker/container.h"

#include "common/base/text.h"
#include "common/crypto.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

#define QUEUE_MS (10 * 60 * 1000)
#define SANDBOX_EVENT(name) BOTHY__V1__SANDBOX_SERVICE_EXEC_RESPONSE__EVENT_##name

static void *new_request(struct job *job, struct pool *pool, enum method_id method, const char *image,
                         const Bothy__V1__Resources *given) {
    const Build *build = job->order->build;
    void *request = request_message(pool, method_request(method_get(method)));
    Bothy__V1__Resources *resources = request_message(pool, &bothy__v1__resources__descriptor);
    Bothy__V1__Scheduling *scheduling = request_message(pool, &bothy__v1__scheduling__descriptor);
    if (given) *resources = *given;
    bool is_replica = job->order->release;
    if (!is_replica) resources->memory_bytes = resources->memory_bytes ?: STEP_MEMORY_BYTES;
    if (!is_replica) resources->disk_bytes = resources->disk_bytes ?: STEP_DISK_BYTES;
    scheduling->queue_timeout = request_duration(pool, QUEUE_MS);
    MEMBER(request, "project", char *) = build->project;
    MEMBER(request, "image", const char *) = image;
    MEMBER(request, "resources", void *) = resources;
    MEMBER(request, "scheduling", void *) = scheduling;
    const char *label = pool_keep(pool, is_replica ? mem_printf("environment=%s", build->environment)
                                                   : mem_printf("build=%s", build->id));
    (void)request_set_pairs(pool, request, "labels", (const char *[]){ label, NULL }, NULL, &(struct err){ 0 });
    return request;
}

SandboxRequest *sandbox_request(struct job *job, struct pool *pool, const char *image,
                                const Bothy__V1__Resources *resources) {
    return new_request(job, pool, METHOD_SANDBOX_EXEC, image, resources);
}

WorkspaceRequest *workspace_request(struct job *job, struct pool *pool, const char *image,
                                    const Bothy__V1__Resources *resources) {
    WorkspaceRequest *request = new_request(job, pool, METHOD_WORKSPACE_CREATE, image, resources);
    request->idle = request_message(pool, &bothy__v1__idle_policy__descriptor);
    request->idle->sleep_after = request->idle->stop_after =
        request_message(pool, &google__protobuf__duration__descriptor);
    return request;
}

/* ---- Sandboxes ---- */

struct running {
    struct job *job;
    struct sandbox_run *run;
    struct file_feed feed;
    struct filler filler;
    SandboxRequest later;
};

static void begin_run(void *ctx) {
    struct running *running = ctx;
    struct sandbox_run *run = running->run;
    if (run->sandbox_id && run->step_index != NO_STEP)
        job_say(running->job, run->step_index, "the cluster cut this short, so it runs again");
    file_feed_rewind(&running->feed);
    spool_discard(&running->filler.spool);
    running->filler.open = NULL;
    running->later.more_inputs = run->request->more_inputs;
    if (run->outputs) map_drop(run->outputs);
    run->sandbox_id = run->missing_output = NULL;
    run->exited = NULL;
}

static int next_inputs(void *ctx, const void **ret_request, struct err *err) {
    struct running *running = ctx;
    SandboxRequest *request = &running->later;
    if (!request->more_inputs) return 0;
    int more = file_feed_next(&running->feed, &request->inputs, &request->n_inputs, err);
    request->more_inputs = more > 0;
    *ret_request = request;
    return more < 0 ? -1 : 1;
}

static int take_event(void *ctx, const void *response, struct err *err) {
    struct running *running = ctx;
    struct sandbox_run *run = running->run;
    const Bothy__V1__SandboxServiceExecResponse *event = response;
    switch (event->event_case) {
    case SANDBOX_EVENT(STARTED): run->sandbox_id = job_text(running->job, event->sandbox_id); break;
    case SANDBOX_EVENT(STDOUT):
    case SANDBOX_EVENT(STDERR): /* The two share their place. */
        if (run->step_index != NO_STEP) job_log(running->job, run->step_index, slice_of_bytes(event->stdout));
        break;
    case SANDBOX_EVENT(EXITED): run->exited = job_keep(running->job, message_clone(event->exited)); break;
    case SANDBOX_EVENT(OUTPUT):
        return run->exited && run->exited->exit_code == 0 && run->outputs
                   ? filler_add(&running->filler, "", event->output, err)
                   : 0;
    case SANDBOX_EVENT(MISSING_OUTPUT):
        run->missing_output = run->missing_output ?: job_text(running->job, event->missing_output);
        break;
    default: break;
    }
    return 0;
}

int sandbox_run(struct job *job, struct sandbox_run *run, struct err *err) {
    struct running running = { job,
                               run,
                               { run->inputs, STEP_DIRECTORY, true },
                               { run->outputs, { job->stash } },
                               BOTHY__V1__SANDBOX_SERVICE_EXEC_REQUEST__INIT };
    run->request->more_inputs = run->request->writable_inputs = run->inputs != NULL;
    int rc = api_exchange(
        job,
        &(struct exchange){ METHOD_SANDBOX_EXEC, run->request, next_inputs, take_event, begin_run, &running, true },
        err);
    file_feed_rewind(&running.feed);
    filler_close(&running.filler);
    return rc == 0 && !run->exited ? err_set(err, ERR_INTERNAL, 0, "the sandbox ended without a result") : rc;
}

int step_take_exit(struct job *job, size_t index, Step *step, const Bothy__V1__Exited *exited, struct err *err) {
    step->exit_code = exited->exit_code;
    step->n_hosts = exited->n_hosts;
    step->hosts = exited->hosts;
    for (size_t i = 0; i < exited->n_denials; i++) {
        const Bothy__V1__Denial *denial = exited->denials[i];
        job_say(job, index, "denied %s: %s%s%s", denial->host, denial->message,
                denial->rule[0] ? "; to reach it, allow " : "", denial->rule);
    }
    if (exited->exit_code == 0) return 0;
    if (exited->interruption) return err_set(err, ERR_STEP_FAILED, 0, "%s", exited->interruption->message);
    return err_set(err, ERR_STEP_FAILED, 0, "it exited with status %d", exited->exit_code);
}

/* ---- Workspaces ---- */

/* Nobody can guess the name, so a workspace that has it is ours, from a try whose answer was lost. */
const char *workspace_create(struct job *job, WorkspaceRequest *request, const char *stem, struct err *err) {
    char word[10 + 1];
    crypto_random_word(word, sizeof word - 1);
    scoped(drop_mem) char *name = request->name = mem_printf("%.40s-%s", stem, word);
    const Bothy__V1__WorkspaceServiceCreateResponse *response = api_call(job, METHOD_WORKSPACE_CREATE, request, err);
    request->name = "";
    return response && response->workspace ? response->workspace->id : NULL;
}

int workspace_tell(struct job *job, enum method_id method, const char *id, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    void *request = request_message(&pool, method_request(method_get(method)));
    MEMBER(request, "workspace", const char *) = id;
    return api_exchange(job, &(struct exchange){ method, request }, err);
}

const Bothy__V1__Workspace *workspace_get(struct job *job, const char *id, struct err *err) {
    Bothy__V1__WorkspaceServiceGetRequest request = BOTHY__V1__WORKSPACE_SERVICE_GET_REQUEST__INIT;
    request.workspace = (char *)id;
    const Bothy__V1__WorkspaceServiceGetResponse *response = api_call(job, METHOD_WORKSPACE_GET, &request, err);
    return response ? response->workspace : NULL;
}

int workspace_check_unmoved(struct job *job, const char *id, struct err *err) {
    const Bothy__V1__Workspace *workspace = workspace_get(job, id, err);
    return !workspace                   ? -1
           : workspace->generation == 1 ? 0
                                        : err_set(err, ERR_UNAVAILABLE, 0, "its node was lost or drained");
}

struct uploading {
    struct file_feed feed;
    Bothy__V1__FileServiceUploadRequest later;
    bool has_more;
};

static void begin_upload(void *ctx) {
    struct uploading *uploading = ctx;
    file_feed_rewind(&uploading->feed);
    uploading->has_more = true;
}

static int next_files(void *ctx, const void **ret_request, struct err *err) {
    struct uploading *uploading = ctx;
    if (!uploading->has_more) return 0;
    int more = file_feed_next(&uploading->feed, &uploading->later.files, &uploading->later.n_files, err);
    uploading->has_more = more > 0;
    *ret_request = &uploading->later;
    return more < 0 ? -1 : 1;
}

int workspace_upload(struct job *job, const char *id, struct file_feed feed, const char *user, struct err *err) {
    struct uploading uploading = { feed, BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT };
    Bothy__V1__FileServiceUploadRequest first = uploading.later;
    first.workspace = (char *)id;
    first.user = (char *)user;
    first.override_permissions = true;
    int rc = api_exchange(
        job, &(struct exchange){ METHOD_FILE_UPLOAD, &first, next_files, NULL, begin_upload, &uploading }, err);
    file_feed_rewind(&uploading.feed);
    return rc;
}

struct downloading {
    struct filler filler;
    char *parent;
};

static void begin_download(void *downloading) {
    filler_end(&((struct downloading *)downloading)->filler); /* A file that was cut short comes again. */
}

static int take_files(void *ctx, const void *message, struct err *err) {
    struct downloading *downloading = ctx;
    const Bothy__V1__FileServiceDownloadResponse *response = message;
    for (size_t i = 0; i < response->n_files; i++)
        if (filler_add(&downloading->filler, downloading->parent, response->files[i], err) < 0) return -1;
    return 0;
}

int workspace_download(struct job *job, const char *id, const char *path, struct map *files, struct err *err) {
    const char *slash = strrchr(path, '/');
    scoped(drop_mem) char *parent = mem_copy(path, slash ? (size_t)(slash - path) : 0),
                          *absolute = mem_printf("/%s", path), *text = text_from_os(absolute);
    struct downloading downloading = { { files, { job->stash } }, parent };
    Bothy__V1__FileServiceDownloadRequest request = BOTHY__V1__FILE_SERVICE_DOWNLOAD_REQUEST__INIT;
    request.workspace = (char *)id;
    request.path = text;
    request.user = "0";
    int rc = api_exchange(
        job, &(struct exchange){ METHOD_FILE_DOWNLOAD, &request, NULL, take_files, begin_download, &downloading }, err);
    filler_close(&downloading.filler);
    return rc;
}

int workspace_export(struct job *job, const char *id, const char *snapshot, struct spool *spool,
                     struct content *ret_archive, struct err *err) {
    Bothy__V1__SnapshotServiceExportRequest request = BOTHY__V1__SNAPSHOT_SERVICE_EXPORT_REQUEST__INIT;
    request.workspace = (char *)id;
    request.snapshot = (char *)snapshot;
    return api_get_bytes(job, METHOD_SNAPSHOT_EXPORT, &request, spool, ret_archive, err);
}
