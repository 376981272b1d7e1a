#include "scheduler/worker/pipeline/task.h"

#include "common/base/clock.h"
#include "tools/sdk/c/calls/request.h"

#define TIMEOUT_MS_DEFAULT (60 * 60 * 1000)
#define QUOTA_RETRY_MS 500
#define QUOTA_TRIES_MAX 20
/* It changes when a step with the same inputs would see something else. */
#define INPUTS_VERSION "step 1"
/* On the script's first line, so that the shell's line numbers are the script's. */
#define STRICT "set -e; case ${BASH_VERSION-} in ?*) set -o pipefail ;; esac; "

static const char *key_of(const char *path) { return text_equal(path, ".") ? "" : path; }

/* ---- Artifacts ---- */

int artifact_fetch(struct job *job, const Artifact *artifact, struct map *files, struct err *err) {
    scoped(drop_mem) char *path = text_to_os(key_of(artifact->path));
    if (artifact->directory) {
        scoped(map_drop) struct map inside = { 0 };
        if (api_get_tar(job, artifact->digest, &inside, err) < 0 || files_put(files, path, &files_directory, err) < 0)
            return -1;
        return files_graft(files, path, &inside, "", err);
    }
    scoped(spool_close) struct spool spool = { job->stash };
    struct entry entry = { FILE_TYPE(REGULAR), artifact->executable ? 0755 : 0644, TAR_TIME_S, "" };
    if (api_get_blob(job, artifact->digest, &spool, &entry.content, err) < 0) return -1;
    return files_put(files, path, stash_keep(job->stash, mem_copy(&entry, sizeof entry)), err);
}

const struct map *task_files(struct task_of_step *task, struct err *err) {
    scoped(job_unlock) pthread_mutex_t *held = job_lock(&task->files_lock);
    for (size_t i = 0; !task->has_files && i < task->step.n_artifacts; i++)
        if (artifact_fetch(task->run->job, task->step.artifacts[i], &task->files, err) < 0) return NULL;
    task->has_files = true;
    return &task->files;
}

/* A directory's tar file goes into the spool. */
static Artifact *make_artifact(struct task_of_step *task, const char *declared, struct spool *spool,
                               struct content *ret_content, struct err *err) {
    scoped(drop_mem) char *path = text_to_os(key_of(declared));
    scoped(map_drop) struct map inside = { 0 };
    const struct entry *entry = *path ? map_get(&task->files, path) : &files_directory;
    Artifact artifact = BOTHY__V1__ARTIFACT__INIT;
    if (!entry || entry->type == FILE_TYPE(SYMLINK))
        err_set(err, ERR_STEP_FAILED, 0, "it did not make its output %.200s", declared);
    if (!entry || entry->type == FILE_TYPE(SYMLINK)) return NULL;
    artifact.directory = entry->type == FILE_TYPE(DIRECTORY);
    if (artifact.directory &&
        (files_graft(&inside, "", &task->files, path, err) < 0 || files_write_tar(&inside, spool, err) < 0))
        return NULL;
    *ret_content = artifact.directory ? spool_finish(spool) : entry->content;
    artifact.path = (char *)declared;
    artifact.digest = ret_content->digest;
    artifact.size_bytes = ret_content->size_bytes;
    artifact.executable = !artifact.directory && entry_plain_mode(entry) == 0755;
    return job_keep(task->run->job, message_clone(&artifact));
}

static void set_phase(struct task_of_step *task, int phase, const struct err *failure) {
    struct run *run = task->run;
    JOB_LOCKED(run->job);
    task->phase = phase;
    if (failure && !run->has_failed)
        err_set(&run->failure, failure->reason, 0, "the step %s failed: %s", task->spec->name, failure->text);
    run->has_failed |= failure != NULL;
    run->has_news = true;
    (void)pthread_cond_broadcast(&run->job->changed);
}

static int keep_outputs(struct task_of_step *task, struct err *err) {
    struct job *job = task->run->job;
    struct texts outputs = task->spec->is_release ? (struct texts){ (char *[]){ "." }, 1 } : task->spec->outputs;
    scoped(spool_discard) struct spool spool = { job->stash };
    struct content contents[STEP_OUTPUTS_MAX];
    Artifact **artifacts = stash_keep(job->stash, mem_alloc(outputs.count + 1, sizeof *artifacts));
    for (size_t i = 0; i < outputs.count; i++)
        if (!(artifacts[i] = make_artifact(task, outputs.items[i], &spool, &contents[i], err))) return -1;
    task->step.artifacts = artifacts;
    task->step.n_artifacts = outputs.count;
    task->has_files = true;
    set_phase(task, PHASE_STORING, NULL);
    for (size_t i = 0; i < outputs.count; i++)
        if (api_put_blob(job, &contents[i], err) < 0) return err_wrap(err, "cannot store %.100s", outputs.items[i]);
    return 0;
}

/* ---- What it sees ---- */

static SandboxRequest *make_request(const struct task_of_step *task, struct pool *pool, struct map *env) {
    const struct step_spec *spec = task->spec;
    SandboxRequest *request = sandbox_request(task->run->job, pool, task->step.image_digest, &spec->resources);
    map_put(env, "CI", "true");
    map_put(env, "SOURCE_DATE_EPOCH", pool_keep(pool, mem_printf("%d", TAR_TIME_S)));
    MAP_FOREACH(variable, &spec->env) map_put(env, variable->key, variable->value);
    texts_set_pairs(pool, request, "env", env);
    request->n_argv = spec->argv.count;
    request->argv = spec->argv.items;
    if (spec->shell[0]) request->shell = pool_keep(pool, mem_printf(STRICT "%s", spec->shell));
    request->cwd = STEP_DIRECTORY;
    request->user = (char *)spec->user;
    request->timeout = request_duration(pool, spec->timeout_ms ?: TIMEOUT_MS_DEFAULT);
    request->n_outputs = spec->outputs.count;
    request->outputs = spec->outputs.items;
    request->egress = step_egress(pool, spec);
    request->mounts = pool_alloc(pool, spec->caches.count + 1, sizeof *request->mounts);
    MAP_FOREACH(cache, &spec->caches) {
        Bothy__V1__Mount *mount = request->mounts[request->n_mounts++] =
            request_message(pool, &bothy__v1__mount__descriptor);
        mount->cache = cache->key;
        mount->path = cache->value;
    }
    return request;
}

static int hash_secret(const struct run *run, const char *name, struct buf *out, struct err *err) {
    for (size_t i = 0; i < run->secrets->n_secrets; i++) {
        const Bothy__V1__Secret *secret = run->secrets->secrets[i];
        if (text_equal(secret->name, name)) return message_pack(secret, out), 0;
    }
    return err_set(err, ERR_SECRET_NOT_FOUND, 0, "the project has no secret %s; `bothy secret set` makes one", name);
}

/* Its limits do not count, and nor does its name or what its caches hold. A release's files depend on no command. */
static int hash_inputs(struct task_of_step *task, SandboxRequest request, const struct map *inputs, struct err *err) {
    const struct step_spec *spec = task->spec;
    scoped(buf_free) struct buf packed = { 0 };
    scoped(hasher_free) struct hasher hasher = { 0 };
    request.n_labels = 0;
    request.resources = NULL;
    request.scheduling = NULL;
    request.timeout = NULL;
    buf_printf(&packed, INPUTS_VERSION " %d\n", spec->is_release);
    if (!spec->is_release) message_pack(&request, &packed);
    for (size_t i = 0; i < spec->secrets.count; i++)
        if (hash_secret(task->run, spec->secrets.items[i], &packed, err) < 0) return -1;
    hasher_add(&hasher, slice_str(digest_of(buf_slice(&packed)).text));
    for (size_t i = 0; i < spec->needs.count; i++) {
        const Step *needed = &task->run->tasks[spec->need_indexes[i]].step;
        buf_consume(&packed, packed.len);
        for (size_t k = 0; k < needed->n_artifacts; k++) message_pack(needed->artifacts[k], &packed);
        if (packed.len) hasher_add(&hasher, slice_str(digest_of(buf_slice(&packed)).text));
    }
    files_hash(inputs, true, &hasher);
    task->step.inputs_digest = job_text(task->run->job, hasher_finish(&hasher).text);
    return 0;
}

/* An output takes the place of an input with its path. */
static int add_needs(struct task_of_step *task, struct map *inputs, struct err *err) {
    for (size_t i = 0; i < task->spec->needs.count; i++) {
        const struct map *files = task_files(&task->run->tasks[task->spec->need_indexes[i]], err);
        if (!files || files_graft(inputs, "", files, "", err) < 0) return -1;
    }
    return 0;
}

/* ---- Running ---- */

static size_t count_sandboxes(struct run *run, int change) {
    JOB_LOCKED(run->job);
    return run->sandbox_count += (size_t)change;
}

/* A quota has room again when another step ends. The tenant's other work may end too, but is not waited for long. */
static int run_within_quota(struct task_of_step *task, struct sandbox_run *sandbox, struct err *err) {
    struct run *run = task->run;
    for (int tries = 0;;) {
        count_sandboxes(run, +1);
        int rc = sandbox_run(run->job, sandbox, err);
        tries += count_sandboxes(run, -1) == 0;
        if (rc == 0 || err->reason != ERR_QUOTA_EXCEEDED || tries == QUOTA_TRIES_MAX ||
            job_pause(run->job, QUOTA_RETRY_MS, err) < 0)
            return rc;
    }
}

static int execute(struct task_of_step *task, SandboxRequest *request, struct map *inputs, struct err *err) {
    struct job *job = task->run->job;
    if (job->order->build->verifies) request->n_mounts = 0;
    struct sandbox_run sandbox = { request, inputs, task->index, &task->files };
    if (run_within_quota(task, &sandbox, err) < 0) return -1;
    task->step.sandbox_id = (char *)sandbox.sandbox_id;
    return step_take_exit(job, task->index, &task->step, sandbox.exited, err);
}

static int carry_out(struct task_of_step *task, struct err *err) {
    struct job *job = task->run->job;
    scoped(pool_free) struct pool pool = { 0 };
    scoped(map_drop) struct map inputs = { 0 }, env = { 0 };
    SandboxRequest *request = make_request(task, &pool, &env);
    if ((task->spec->inputs.count && files_select(&inputs, task->run->source, &task->spec->inputs, true, err) < 0) ||
        hash_inputs(task, *request, &inputs, err) < 0)
        return -1;
    Question question = QUESTION_INIT;
    question.inputs_digest = task->step.inputs_digest;
    const Answer *answer = job->order->plan->no_cache ? &(Answer){ 0 } : job_find(job, question, err);
    if (!answer) return -1;
    if ((task->step.cached = answer->outcome != NULL)) {
        task->step.n_artifacts = answer->outcome->n_artifacts;
        task->step.artifacts = answer->outcome->artifacts;
        task->step.n_hosts = answer->outcome->n_hosts;
        task->step.hosts = answer->outcome->hosts;
        return 0;
    }
    job_set_step(job, task->index, &task->step);
    set_phase(task, PHASE_RUNNING, NULL);
    if (add_needs(task, &inputs, err) < 0) return -1;
    int rc =
        task->spec->is_release ? files_graft(&task->files, "", &inputs, "", err) : execute(task, request, &inputs, err);
    return rc < 0 ? -1 : keep_outputs(task, err);
}

void *task_run(void *ctx) {
    struct task_of_step *task = ctx;
    struct job *job = task->run->job;
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    struct err err;
    task->step.start_time = stash_keep(job->stash, mem_copy(&now, sizeof now));
    task->step.state = BUILD_STATE(RUNNING);
    int rc = api_end_step(job, task->index, &task->step, carry_out(task, &err) < 0 ? &err : NULL, &err);
    set_phase(task, PHASE_OVER, rc < 0 ? &err : NULL);
    return NULL;
}
