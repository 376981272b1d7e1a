/* A release's rollout. The old replicas serve until every new one is ready, and then finish what they have begun. */
#include "common/base/clock.h"
#include "scheduler/worker/container.h"
#include "scheduler/worker/read/texts.h"
#include "scheduler/worker/work.h"
#include "tools/sdk/c/calls/request.h"

#include <sys/param.h>

#define SERVICE_NAME "app"
#define DRAIN_LOOK_MS 250
/* An edge tells a node of its requests a few times a second. */
#define QUIET_MS 1000
#define STOP_GRACE_MS 10000

struct rollout {
    struct job *job;
    const Bothy__V1__App *app;
    struct map files;
    size_t index; /* Of the step. */
};

static const char *create_replica(struct rollout *rollout, struct err *err) {
    struct job *job = rollout->job;
    const Bothy__V1__App *app = rollout->app;
    scoped(pool_free) struct pool pool = { 0 };
    scoped(map_drop) struct map env = { 0 };
    map_put(&env, "PORT", pool_keep(&pool, mem_printf("%u", app->port)));
    for (size_t i = 0; i < app->n_env; i++) map_put(&env, app->env[i]->key, app->env[i]->value);
    WorkspaceRequest *request = workspace_request(job, &pool, app->image_digest, app->resources);
    texts_set_pairs(&pool, request, "env", &env);
    request->egress = app->egress;
    request->scheduling->spread = job->order->release->id;
    request->idle->sleep_after = job->order->environment->sleep_after ?: request->idle->sleep_after;
    return workspace_create(job, request, job->order->environment->name, err);
}

static int take_log(void *ctx, const void *message, struct err *err) {
    const struct rollout *rollout = ctx;
    const Bothy__V1__ServiceServiceReadResponse *response = message;
    /* The two kinds of event share their place. */
    if (response->event_case) job_log(rollout->job, rollout->index, slice_of_bytes(response->stdout->content));
    return 0;
}

static void copy_log(struct rollout *rollout, const char *id) {
    Bothy__V1__ServiceServiceReadRequest request = BOTHY__V1__SERVICE_SERVICE_READ_REQUEST__INIT;
    request.workspace = (char *)id;
    request.service = SERVICE_NAME;
    (void)api_exchange(rollout->job,
                       &(struct exchange){ METHOD_SERVICE_READ, &request, .take = take_log, .ctx = rollout },
                       &(struct err){ 0 });
}

static int start_app(struct rollout *rollout, const char *id, struct err *err) {
    const Bothy__V1__App *app = rollout->app;
    Google__Protobuf__Duration grace = duration_from_ms(STOP_GRACE_MS);
    Bothy__V1__Readiness readiness = BOTHY__V1__READINESS__INIT;
    readiness.port = app->port;
    readiness.http_path = app->ready_path;
    readiness.timeout = app->ready_timeout;
    Bothy__V1__ServiceSpec spec = BOTHY__V1__SERVICE_SPEC__INIT;
    spec.n_argv = app->n_argv;
    spec.argv = app->argv;
    spec.shell = app->shell;
    spec.user = app->user;
    spec.cwd = app->files ? STEP_DIRECTORY : "";
    spec.grace_period = &grace;
    spec.readiness = &readiness;
    Bothy__V1__ServiceServiceCreateRequest request = BOTHY__V1__SERVICE_SERVICE_CREATE_REQUEST__INIT;
    request.workspace = (char *)id;
    request.name = SERVICE_NAME;
    request.spec = &spec;
    request.wait_ready = request.replace = true;
    if (api_call(rollout->job, METHOD_SERVICE_CREATE, &request, err)) return 0;
    copy_log(rollout, id);
    return err_wrap(err, "its app did not become ready");
}

/* Each is stored, so that it can start elsewhere if its node is lost. */
static int start_replicas(struct rollout *rollout, struct err *err) {
    struct job *job = rollout->job;
    const Bothy__V1__App *app = rollout->app;
    uint32_t count = job->order->environment->replicas;
    if (app->files && api_get_tar(job, app->files->digest, &rollout->files, err) < 0) return -1;
    for (uint32_t i = 0; i < count; i++) {
        const char *id = create_replica(rollout, err);
        if (!id ||
            (app->files && workspace_upload(job, id, (struct file_feed){ &rollout->files, STEP_DIRECTORY, true },
                                            app->user, err) < 0) ||
            start_app(rollout, id, err) < 0 || workspace_tell(job, METHOD_WORKSPACE_SAVE, id, err) < 0 ||
            workspace_check_unmoved(job, id, err) < 0)
            return -1;
        job_say(job, rollout->index, "replica %u of %u is ready, as %s", i + 1, count, id);
    }
    return 0;
}

static bool is_busy(struct job *job, const char *id) {
    const Bothy__V1__Workspace *workspace = workspace_get(job, id, &(struct err){ 0 });
    return workspace && workspace->activity && workspace->activity->in_flight;
}

/* An edge that has not confirmed the switch may still send them requests, and gets all of the time. */
static int drain(struct rollout *rollout, const Bothy__Internal__V1__JobServiceServeResponse *served, struct err *err) {
    struct job *job = rollout->job;
    uint64_t allowed_ms = result_duration_ms(job->order->environment->drain_timeout),
             until_ms = clock_monotonic_ms() + allowed_ms;
    if (job_pause(job, served->n_unconfirmed_edges ? allowed_ms : MIN(QUIET_MS, allowed_ms), err) < 0) return -1;
    for (size_t i = 0; i < served->n_replaced; i++)
        for (uint64_t pause_ms = DRAIN_LOOK_MS; clock_monotonic_ms() < until_ms && is_busy(job, served->replaced[i]);
             pause_ms = MIN(2 * pause_ms, QUIET_MS))
            if (job_pause(job, pause_ms, err) < 0) return -1;
    Google__Protobuf__Duration grace = duration_from_ms(STOP_GRACE_MS);
    Bothy__V1__WorkspaceServiceStopRequest request = BOTHY__V1__WORKSPACE_SERVICE_STOP_REQUEST__INIT;
    request.grace_period = &grace;
    request.stay_stopped = true;
    for (size_t i = 0; i < served->n_replaced; i++) {
        request.workspace = served->replaced[i];
        /* One whose node is away is deleted all the same. */
        if (api_exchange(job, &(struct exchange){ METHOD_WORKSPACE_STOP, &request, .is_hasty = true }, err) == 0)
            job_say(job, rollout->index, "the old replica %s has stopped", request.workspace);
    }
    return 0;
}

int work_roll_out(struct job *job, struct err *err) {
    const Bothy__V1__Release *release = job->order->release;
    if (!release || !release->app || !job->order->environment)
        return err_set(err, ERR_RELEASE_NOT_FOUND, 0, "the release has gone");
    struct rollout rollout = { job, release->app };
    Step step = BOTHY__V1__STEP__INIT;
    int index = api_begin_step(job, &step, "start", err);
    if (index < 0) return -1;
    rollout.index = (size_t)index;
    int rc = release->serve_time ? 0 : start_replicas(&rollout, err);
    map_drop(&rollout.files);
    Bothy__Internal__V1__JobServiceServeRequest request = BOTHY__INTERNAL__V1__JOB_SERVICE_SERVE_REQUEST__INIT;
    const Bothy__Internal__V1__JobServiceServeResponse *served =
        rc < 0 ? NULL : job_ask(job, METHOD_JOB_SERVE, &request, err);
    if (api_end_step(job, rollout.index, &step, served ? NULL : err, err) < 0 || !served) return -1;
    if (!served->n_replaced) return 0;
    bothy__v1__step__init(&step);
    if ((index = api_begin_step(job, &step, "drain", err)) < 0) return -1;
    rollout.index = (size_t)index;
    return api_end_step(job, rollout.index, &step, drain(&rollout, served, err) < 0 ? err : NULL, err);
}
