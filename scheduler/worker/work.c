#include "scheduler/worker/work.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/metric.h"
#include "proto/tree/path.h"
#include "scheduler/worker/read/files.h"
#include "scheduler/worker/read/pipeline.h"

#define KIND(name) BOTHY__V1__BUILD_KIND__BUILD_KIND_##name

METRIC(succeeded, counter, "bothy_worker_builds_total", "Builds that this worker has brought to their end.",
       "result=\"succeeded\"")
METRIC(failed, counter, "bothy_worker_builds_total", "", "result=\"failed\"")

static bool is_dockerfile(const char *path) {
    const char *name = tree_path_name(path);
    return text_after(name, "Dockerfile") || text_after(name, "Containerfile") ||
           text_equal(strrchr(name, '.') ?: "", ".Dockerfile");
}

static int build_from_source(struct job *job, struct err *err) {
    const Bothy__Internal__V1__BuildPlan *plan = job->order->plan;
    const Build *build = job->order->build;
    scoped(map_drop) struct map files = { 0 };
    if (source_fetch(job, &files, err) < 0) return -1;
    if (build->kind == KIND(DOCKERFILE))
        return work_dockerfile(job, &files, plan->file[0] ? plan->file : "Dockerfile", err);
    if (plan->pipeline[0]) return work_pipeline(job, &files, "pipeline", slice_str(plan->pipeline), err);
    const char *name = plan->file[0] ? plan->file : "bothy.yaml";
    if (!plan->file[0] && build->environment[0] && !map_get(&files, name) && map_get(&files, "Dockerfile"))
        name = "Dockerfile";
    if (is_dockerfile(name)) return work_dockerfile(job, &files, name, err);
    scoped(buf_free) struct buf text = { 0 };
    if (files_read(&files, name, PIPELINE_BYTES_MAX, &text, err) == 0)
        return work_pipeline(job, &files, name, buf_slice(&text), err);
    return err_set(err, err->reason, 0, "%s%s", err->text,
                   err->reason == ERR_FILE_NOT_FOUND ? "; docs/builds.md says how to write one" : "");
}

static int do_kind(struct job *job, struct err *err) {
    switch (job->order->build->kind) {
    case KIND(PIPELINE):
    case KIND(DOCKERFILE): return build_from_source(job, err);
    case KIND(PULL): return work_pull(job, err);
    case KIND(IMPORT): return work_import(job, err);
    case KIND(CAPTURE): return work_capture(job, err);
    case KIND(ROLLOUT): return work_roll_out(job, err);
    case KIND(TASK): return work_task(job, err);
    default: return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "the worker does not know this kind of build; upgrade it");
    }
}

static int report_end(struct job *job, const struct err *why, struct err *err) {
    job->build.state = why ? BUILD_STATE(FAILED) : BUILD_STATE(SUCCEEDED);
    job->build.state_reason = why ? (char *)err_reason_name(why->reason) : "";
    job->build.state_message = why ? job_text(job, why->text) : "";
    return job_report(job, err);
}

/* So that a report which was too large can be made. */
static void cut_steps(struct job *job) {
    JOB_LOCKED(job);
    for (size_t i = 0; i < job->step_count; i++) {
        Step *whole = job->steps[i], cut = *whole;
        cut.command = cut.message = cut.inputs_digest = "";
        cut.n_hosts = cut.n_artifacts = cut.n_needs = 0;
        job->steps[i] = message_clone(&cut);
        message_free(whole);
    }
    job->build.app = NULL;
    job->build.n_differences = 0;
}

void work_do(struct job *job) {
    const Build *build = job->order->build;
    struct err why, err;
    log_info("build %s of %s begins", build->id, build->tenant);
    int rc = do_kind(job, &why);
    bool was_cancelled = job->is_cancelled; /* Once it has reported its end, the scheduler takes any job back. */
    if (report_end(job, rc < 0 ? &why : NULL, &err) < 0 && err.reason == ERR_TOO_BIG) {
        cut_steps(job);
        (void)report_end(job, &err, &why);
    }
    if (!was_cancelled || rc == 0) metric_add(rc == 0 ? &succeeded : &failed, 1);
    log_info("build %s has %s", build->id, rc == 0 ? "succeeded" : was_cancelled ? "been cancelled" : "failed");
}
