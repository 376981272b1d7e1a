/* A pipeline: each step starts, on a thread of its own, as soon as those that it needs have their outputs. After a
 * failure none starts, and those that are running go on to their ends, so that a retry finds them done. */
#include "common/base/text.h"
#include "scheduler/worker/image/image.h"
#include "scheduler/worker/pipeline/task.h"
#include "scheduler/worker/work.h"
#include "tools/sdk/c/calls/request.h"

#define STEPS_AT_ONCE_MAX 8

Bothy__V1__EgressPolicy *step_egress(struct pool *pool, const struct step_spec *spec) {
    if (!spec->network.count && !spec->secrets.count) return NULL;
    Bothy__V1__EgressPolicy *policy = request_message(pool, &bothy__v1__egress_policy__descriptor);
    policy->n_allow = spec->network.count;
    policy->allow = spec->network.items;
    policy->n_secrets = spec->secrets.count;
    policy->secrets = spec->secrets.items;
    return policy;
}

/* ---- Before anything runs ---- */

static int check_inputs(const struct run *run, const struct step_spec *spec, struct err *err) {
    for (const struct pattern *input = spec->inputs.items; input < spec->inputs.items + spec->inputs.count; input++) {
        const struct map_entry *found = map_next(run->source, "", NULL);
        while (found && !input->negates && !pattern_covers(input->text, found->key))
            found = map_next(run->source, "", found->key);
        if (!found && !input->negates && input->text[0])
            return err_set(err, ERR_FILE_NOT_FOUND, 0,
                           "%s:%zu: the source has no %.200s; another step's output comes by `needs`", run->name,
                           spec->inputs_line, input->text);
    }
    return 0;
}

/* So all steps that name one image get the same, and a verification gets the one that its origin had. */
static int pin_image(struct run *run, struct task_of_step *task, struct err *err) {
    const Step *earlier = verify_find_step(run->job->order->origin, task->spec->name);
    for (const struct task_of_step *other = run->tasks; !earlier && other < task; other++)
        if (text_equal(other->spec->image, task->spec->image))
            return task->step.image_digest = other->step.image_digest, 0;
    struct image image;
    if (image_obtain(run->job, earlier ? earlier->image_digest : task->spec->image, "", &image, err) < 0)
        return err_wrap(err, "%s:%zu", run->name, task->spec->image_line);
    task->step.image_digest = (char *)image.digest;
    return 0;
}

static char *command_of(struct job *job, const struct step_spec *spec) {
    scoped(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < spec->argv.count; i++) buf_printf(&text, "%s%s", i ? " " : "", spec->argv.items[i]);
    return spec->argv.count ? job_text(job, buf_cstr(&text)) : (char *)spec->shell;
}

static int list_secrets(struct run *run, struct err *err) {
    Bothy__V1__SecretServiceListRequest request = BOTHY__V1__SECRET_SERVICE_LIST_REQUEST__INIT;
    request.page_size = PAGE_SIZE_MAX;
    return run->secrets || (run->secrets = api_call(run->job, METHOD_SECRET_LIST, &request, err)) ? 0 : -1;
}

static int prepare(struct run *run, const struct pipeline *pipeline, struct err *err) {
    for (size_t i = 0; i < pipeline->count; i++)
        if (check_inputs(run, &pipeline->steps[i], err) < 0) return -1;
    for (; run->count < pipeline->count; run->count++) {
        const struct step_spec *spec = &pipeline->steps[run->count];
        struct task_of_step *task = &run->tasks[run->count];
        *task =
            (struct task_of_step){ run, spec, .step = BOTHY__V1__STEP__INIT, .files_lock = PTHREAD_MUTEX_INITIALIZER };
        task->step.name = (char *)spec->name;
        task->step.state = BUILD_STATE(QUEUED);
        task->step.command = command_of(run->job, spec);
        task->step.image = (char *)spec->image;
        task->step.n_needs = spec->needs.count;
        task->step.needs = spec->needs.items;
        if (pin_image(run, task, err) < 0 || (spec->secrets.count && list_secrets(run, err) < 0)) return -1;
    }
    for (size_t i = 0; i < run->count; i++) {
        int index = job_add_step(run->job, &run->tasks[i].step, err);
        if (index < 0) return -1;
        run->tasks[i].index = (size_t)index;
    }
    return 0;
}

/* ---- Running ---- */

static bool may_start(const struct run *run, const struct task_of_step *task) {
    for (size_t i = 0; i < task->spec->needs.count; i++)
        if (run->tasks[task->spec->need_indexes[i]].phase < PHASE_STORING) return false;
    return task->phase == PHASE_WAITING && !run->has_failed && !run->job->is_cancelled;
}

/* Starts what can start, and waits for news. Returns false once nothing is left to wait for. */
static bool advance(struct run *run) {
    JOB_LOCKED(run->job);
    size_t busy_count = 0;
    for (size_t i = 0; i < run->count; i++)
        busy_count += run->tasks[i].phase == PHASE_RUNNING || run->tasks[i].phase == PHASE_STORING;
    for (struct task_of_step *task = run->tasks; task < run->tasks + run->count && busy_count < STEPS_AT_ONCE_MAX;
         task++) {
        if (!may_start(run, task)) continue;
        task->phase = PHASE_RUNNING;
        task->has_thread = true;
        if (pthread_create(&task->thread, NULL, task_run, task) != 0) abort(); /* Out of memory. */
        busy_count++;
    }
    while (busy_count && !run->has_news) (void)pthread_cond_wait(&run->job->changed, &run->job->lock);
    run->has_news = false;
    return busy_count > 0;
}

/* A report that fails now fails again at the end, where that is dealt with. */
static int run_all(struct run *run, struct err *err) {
    while (advance(run)) (void)job_report(run->job, err);
    for (size_t i = 0; i < run->count; i++)
        if (run->tasks[i].has_thread) (void)pthread_join(run->tasks[i].thread, NULL);
    return run->has_failed ? (*err = run->failure, -1) : job_pause(run->job, 0, err);
}

static void describe_app(struct run *run, const struct task_of_step *task) {
    const struct step_spec *spec = task->spec;
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__App app = BOTHY__V1__APP__INIT;
    app.image_digest = task->step.image_digest;
    app.files = task->step.n_artifacts && (spec->inputs.count || spec->needs.count) ? task->step.artifacts[0] : NULL;
    app.n_argv = spec->argv.count;
    app.argv = spec->argv.items;
    app.shell = (char *)spec->shell;
    app.user = (char *)spec->user;
    texts_set_pairs(&pool, &app, "env", &spec->env);
    app.port = spec->port;
    app.ready_path = (char *)spec->ready_path;
    app.ready_timeout = request_duration(&pool, spec->timeout_ms);
    app.resources = (Bothy__V1__Resources *)&spec->resources;
    app.egress = step_egress(&pool, spec);
    run->job->build.app = job_keep(run->job, message_clone(&app));
}

int work_pipeline(struct job *job, const struct map *files, const char *name, struct slice text, struct err *err) {
    scoped(pipeline_free) struct pipeline *pipeline = pipeline_read(name, text, err);
    if (!pipeline) return -1;
    scoped(drop_mem) struct task_of_step *tasks = mem_alloc(pipeline->count, sizeof *tasks);
    struct run run = { job, name, files, .tasks = tasks };
    int rc = prepare(&run, pipeline, err) < 0 ? -1 : run_all(&run, err);
    if (rc == 0 && job->order->build->verifies) rc = verify_compare(&run, err);
    if (rc == 0 && pipeline->steps[run.count - 1].is_release) describe_app(&run, &tasks[run.count - 1]);
    for (size_t i = 0; i < run.count; i++) map_drop(&tasks[i].files);
    return rc;
}
