#include "scheduler/worker/image/stage.h"

#include "common/base/text.h"

#define EXEC_EVENT(name) BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_##name
#define TRIES_MAX 3

const char *stage_variable(const struct stage *stage, const char *name) {
    for (size_t i = stage->config.env.count; i-- > 0;) {
        const char *rest = text_after(stage->config.env.items[i], name);
        if (rest && *rest == '=') return rest + 1;
    }
    return NULL;
}

static const char *look_up(const void *ctx, const char *name) {
    const struct stage *stage = ctx;
    return stage_variable(stage, name) ?: map_get(&stage->args, name);
}

char *stage_expand(struct stage *stage, const char *word, struct err *err) {
    struct bakery *bakery = stage->bakery;
    char *text = words_expand(&bakery->pool, word, &(struct lexicon){ bakery->file->escape, look_up, stage }, err);
    return text && stash_charge(bakery->job->stash, strlen(text), err) == 0 ? text : NULL;
}

Manifest stage_manifest(struct stage *stage) {
    Manifest manifest = BOTHY__INTERNAL__V1__MANIFEST__INIT;
    manifest.base_digest = (char *)stage->base_digest;
    manifest.n_layers = stage->layer_count;
    manifest.layers = stage->layers;
    manifest.config = draft_config_finish(&stage->bakery->pool, &stage->config);
    return manifest;
}

static void hash_text(struct hasher *hasher, const char *text) { hasher_add(hasher, slice_of(text, strlen(text) + 1)); }

void change_depend(struct change *change, const char *text) { hash_text(&change->inputs, text); }

void stage_hash(struct stage *stage, struct hasher *hasher) {
    hash_text(hasher, stage->base_digest);
    for (size_t i = 0; i < stage->layer_count; i++) hash_text(hasher, stage->layers[i]->digest);
    hash_text(hasher, stage->config.workdir); /* A node makes that directory. */
}

const char *stage_open_workspace(struct stage *stage, struct err *err) {
    struct job *job = stage->bakery->job;
    scoped(pool_free) struct pool pool = { 0 };
    Manifest manifest = stage_manifest(stage);
    struct image image;
    if (image_add(job, &manifest, &image, err) < 0) return NULL;
    WorkspaceRequest *request = workspace_request(job, &pool, image.digest, job->order->plan->resources);
    request->egress = job->order->plan->egress;
    return workspace_create(job, request, "build", err);
}

/* It is stopped first, so that nothing which the command left running is still writing. */
static Layer *make_layer(struct stage *stage, struct change *change, size_t index, Step *step, struct err *err) {
    struct job *job = stage->bakery->job;
    for (int tries = 1;; tries++) {
        const char *id = stage_open_workspace(stage, err);
        if (!id) return NULL;
        step->sandbox_id = (char *)id;
        Google__Protobuf__Duration grace = duration_from_ms(1);
        Bothy__V1__WorkspaceServiceStopRequest stop = BOTHY__V1__WORKSPACE_SERVICE_STOP_REQUEST__INIT;
        stop.workspace = (char *)id;
        stop.grace_period = &grace;
        const Bothy__V1__WorkspaceServiceStopResponse *stopped = change->make(change->ctx, id, index, step, err) < 0
                                                                     ? NULL
                                                                     : api_call(job, METHOD_WORKSPACE_STOP, &stop, err);
        Layer *layer = stopped ? image_capture_layer(job, id, "", err) : NULL;
        /* One that has started again on another node may lack what was written. */
        if (layer && workspace_check_unmoved(job, id, err) < 0) layer = NULL;
        (void)workspace_tell(job, METHOD_WORKSPACE_DELETE, id, &(struct err){ 0 });
        if (layer || err_code(err->reason) != CODE_UNAVAILABLE || tries == TRIES_MAX) return layer;
        job_say(job, index, "the cluster cut this short, so it runs again");
    }
}

static Layer *find_or_make(struct stage *stage, struct change *change, size_t index, Step *step, struct err *err) {
    struct job *job = stage->bakery->job;
    Question question = QUESTION_INIT;
    question.inputs_digest = job->order->plan->no_cache ? "" : step->inputs_digest;
    const Answer *answer = job_find(job, question, err);
    if (!answer) return NULL;
    if (!(step->cached = answer->outcome && answer->outcome->n_artifacts == 1))
        return make_layer(stage, change, index, step, err);
    const Artifact *kept = answer->outcome->artifacts[0];
    return image_new_layer(job, LAYER_FORMAT(SNAPSHOT), kept->digest, kept->size_bytes);
}

int stage_change(struct stage *stage, struct change *change, struct err *err) {
    struct bakery *bakery = stage->bakery;
    struct job *job = bakery->job;
    stage_hash(stage, &change->inputs);
    struct digest inputs = hasher_finish(&change->inputs);
    if (stage->layer_count == IMAGE_LAYERS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the image has over %d layers; join some steps", IMAGE_LAYERS_MAX);
    scoped(drop_mem) char *name = mem_printf("line %zu", change->instruction->line);
    Step step = BOTHY__V1__STEP__INIT;
    step.command = (char *)change->instruction->text;
    step.inputs_digest = inputs.text;
    int index = api_begin_step(job, &step, name, err);
    if (index < 0) return -1;
    Layer *layer = find_or_make(stage, change, (size_t)index, &step, err);
    Artifact artifact = BOTHY__V1__ARTIFACT__INIT, *artifacts = &artifact;
    if (layer) {
        stage->layers[stage->layer_count++] = layer;
        artifact.path = "layer";
        artifact.digest = layer->digest;
        artifact.size_bytes = layer->size_bytes;
        step.n_artifacts = 1;
        step.artifacts = &artifacts;
    }
    return api_end_step(job, (size_t)index, &step, layer ? NULL : err, err);
}

/* ---- RUN ---- */

struct command {
    struct job *job;
    Bothy__V1__ProcessServiceExecRequest request;
    size_t step_index;
    const Bothy__V1__Exited *exited;
};

static int take_event(void *ctx, const void *response, struct err *err) {
    struct command *command = ctx;
    const Bothy__V1__ProcessServiceExecResponse *event = response;
    /* The two share their place. */
    if (event->event_case == EXEC_EVENT(STDOUT) || event->event_case == EXEC_EVENT(STDERR))
        job_log(command->job, command->step_index, slice_of_bytes(event->stdout));
    if (event->event_case == EXEC_EVENT(EXITED)) command->exited = job_keep(command->job, message_clone(event->exited));
    return 0;
}

/* A second try in the same workspace would find what the first had left. */
static int run_command(void *ctx, const char *workspace, size_t step_index, Step *step, struct err *err) {
    struct command *command = ctx;
    command->request.workspace = (char *)workspace;
    command->step_index = step_index;
    command->exited = NULL;
    struct exchange exchange = { METHOD_PROCESS_EXEC, &command->request,     .take = take_event,
                                 .ctx = command,      .may_be_silent = true, .is_hasty = true };
    if (api_exchange(command->job, &exchange, err) < 0) return -1;
    if (!command->exited) return err_set(err, ERR_UNAVAILABLE, 0, "the command ended without a result");
    return step_take_exit(command->job, step_index, step, command->exited, err);
}

int stage_run(struct stage *stage, const struct instruction *instruction, struct texts argv, struct err *err) {
    struct bakery *bakery = stage->bakery;
    struct command command = { bakery->job, BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT };
    scoped(map_drop) struct map args = { 0 };
    MAP_FOREACH(arg, &stage->args)
        if (!stage_variable(stage, arg->key)) map_put(&args, arg->key, arg->value);
    command.request.n_argv = argv.count;
    command.request.argv = argv.items;
    command.request.user = (char *)stage->config.user;
    texts_set_pairs(&bakery->pool, &command.request, "env", &args);
    struct change change = { instruction, .make = run_command, .ctx = &command };
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&command.request, &packed);
    change_depend(&change, "RUN");
    change_depend(&change, digest_of(buf_slice(&packed)).text);
    for (size_t i = 0; i < stage->config.env.count; i++) change_depend(&change, stage->config.env.items[i]);
    return stage_change(stage, &change, err);
}

/* ---- WORKDIR ---- */

struct entering {
    struct stage *stage;
    const char *directory;
};

static int make_directory(void *ctx, const char *workspace, size_t step_index, Step *step, struct err *err) {
    const struct entering *entering = ctx;
    const struct stage *stage = entering->stage;
    scoped(drop_mem) char *bytes = text_to_os(entering->directory);
    return workspace_upload(stage->bakery->job, workspace, (struct file_feed){ NULL, bytes }, stage->config.user, err);
}

int stage_enter(struct stage *stage, const struct instruction *instruction, const char *directory, struct err *err) {
    struct entering entering = { stage, oci_join_path(&stage->bakery->pool, stage->config.workdir, directory) };
    if (!text_equal(entering.directory, "/") && !text_equal(entering.directory, stage->config.workdir)) {
        struct change change = { instruction, .make = make_directory, .ctx = &entering };
        change_depend(&change, "WORKDIR");
        change_depend(&change, entering.directory);
        change_depend(&change, stage->config.user);
        if (stage_change(stage, &change, err) < 0) return -1;
    }
    stage->config.workdir = entering.directory;
    return 0;
}
