#include "scheduler/worker/image/image.h"

#include "common/base/text.h"
#include "scheduler/worker/container.h"
#include "scheduler/worker/image/pull.h"
#include "scheduler/worker/read/texts.h"
#include "scheduler/worker/work.h"
#include "tools/sdk/c/calls/request.h"

#define TRIAL_MEMORY_BYTES (64 * MIB)

/* 1 if it is there, 0 if not, or -1. */
static int find(struct job *job, const char *name, struct image *ret_image, struct err *err) {
    Question question = QUESTION_INIT;
    question.image = (char *)name;
    const Answer *answer = job_find(job, question, err);
    if (answer) *ret_image = (struct image){ answer->image_digest, answer->manifest };
    return answer ? answer->manifest && answer->manifest->config : -1;
}

static int find_digest(struct job *job, const char *digest, struct image *ret_image, struct err *err) {
    int found = find(job, digest, ret_image, err);
    return found > 0 ? 0 : found < 0 ? -1 : err_set(err, ERR_IMAGE_NOT_FOUND, 0, "the project has no image %s", digest);
}

int image_obtain(struct job *job, const char *name, const char *platform, struct image *ret_image, struct err *err) {
    if (digest_digits(name) || text_equal(name, "default")) return find_digest(job, name, ret_image, err);
    int found = find(job, name, ret_image, err);
    return found > 0 ? 0 : found < 0 ? -1 : pull_image(job, name, name, platform, ret_image, err);
}

int image_of_workspace(struct job *job, const char *workspace, struct image *ret_image, struct err *err) {
    const Bothy__V1__Workspace *found = workspace_get(job, workspace, err);
    return found ? find_digest(job, found->image_digest, ret_image, err) : -1;
}

Layer *image_new_layer(struct job *job, Bothy__Internal__V1__LayerFormat format, const char *digest,
                       uint64_t size_bytes) {
    Layer layer = BOTHY__INTERNAL__V1__LAYER__INIT;
    layer.digest = (char *)digest;
    layer.format = format;
    layer.size_bytes = size_bytes;
    return job_keep(job, message_clone(&layer));
}

Layer *image_capture_layer(struct job *job, const char *workspace, const char *snapshot, struct err *err) {
    scoped(spool_discard) struct spool spool = { job->stash };
    struct content archive;
    if (workspace_export(job, workspace, snapshot, &spool, &archive, err) < 0 || api_put_blob(job, &archive, err) < 0)
        return NULL;
    return image_new_layer(job, LAYER_FORMAT(SNAPSHOT), archive.digest, archive.size_bytes);
}

static int add(struct job *job, const Manifest *manifest, struct naming naming, struct image *ret_image,
               struct err *err) {
    Manifest *copy = job_keep(job, message_clone(manifest));
    copy->version = MANIFEST_VERSION;
    Bothy__Internal__V1__JobServiceAddImageRequest request = BOTHY__INTERNAL__V1__JOB_SERVICE_ADD_IMAGE_REQUEST__INIT;
    request.manifest = copy;
    request.name = (char *)naming.name ?: "";
    request.origin = (char *)naming.origin ?: "";
    request.origin_digest = (char *)naming.origin_digest ?: "";
    const void *response = job_ask(job, METHOD_JOB_ADD_IMAGE, &request, err);
    if (response) *ret_image = (struct image){ message_get_string(response, "digest"), copy };
    return response ? 0 : -1;
}

int image_add(struct job *job, const Manifest *manifest, struct image *ret_image, struct err *err) {
    return add(job, manifest, (struct naming){ 0 }, ret_image, err);
}

/* A sandbox starts on it, and is asked to run what no image can. So none of the image's own programs runs. */
static int try_out(struct job *job, const char *digest, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__Resources resources = BOTHY__V1__RESOURCES__INIT;
    resources.memory_bytes = resources.disk_bytes = TRIAL_MEMORY_BYTES;
    SandboxRequest *request = sandbox_request(job, &pool, digest, &resources);
    request_set_strings(&pool, request, "argv", (const char *[]){ "/dev/null", NULL });
    request->user = "0";
    request->cwd = "/";
    if (sandbox_run(job, &(struct sandbox_run){ request, NULL, NO_STEP }, err) == 0 ||
        err->reason == ERR_COMMAND_NOT_EXECUTABLE)
        return 0;
    return err_set(err, err->reason, 0, "%s", text_after(err->text, "the sandbox is not running: ") ?: err->text);
}

int image_publish(struct job *job, const Manifest *manifest, struct naming naming, struct image *ret_image,
                  struct err *err) {
    if (image_add(job, manifest, ret_image, err) < 0 || try_out(job, ret_image->digest, err) < 0) return -1;
    return naming.name[0] ? add(job, manifest, naming, ret_image, err) : 0;
}

static uint32_t lowest_port(const Bothy__V1__ImageConfig *config) {
    unsigned long lowest = 0;
    for (size_t i = 0; i < config->n_ports; i++) {
        char *end;
        unsigned long port = strtoul(config->ports[i], &end, 10);
        if (port && port <= UINT16_MAX && (!*end || text_equal(end, "/tcp")) && (!lowest || port < lowest))
            lowest = port;
    }
    return (uint32_t)lowest;
}

void image_set_result(struct job *job, const struct image *image) {
    const Bothy__V1__ImageConfig *config = image->manifest->config;
    scoped(pool_free) struct pool pool = { 0 };
    struct texts argv = { 0 };
    texts_add_all(&pool, &argv, config->entrypoint, config->n_entrypoint);
    texts_add_all(&pool, &argv, config->cmd, config->n_cmd);
    Bothy__V1__App app = BOTHY__V1__APP__INIT;
    app.image_digest = job->build.image_digest = (char *)image->digest;
    app.n_argv = argv.count;
    app.argv = argv.items;
    app.port = lowest_port(config);
    /* A deploy has no other place to say what its app may reach. */
    if (!job->build.image[0]) app.egress = job->order->plan->egress;
    if (app.n_argv && app.port) job->build.app = job_keep(job, message_clone(&app));
}

int work_pull(struct job *job, struct err *err) {
    struct image image;
    if (pull_image(job, job->order->plan->reference, job->build.image, job->order->plan->platform, &image, err) < 0)
        return -1;
    image_set_result(job, &image);
    return 0;
}

int work_capture(struct job *job, struct err *err) {
    const Bothy__V1__Source *source = job->order->build->source;
    struct image image;
    if (image_of_workspace(job, source->workspace, &image, err) < 0) return -1;
    Manifest manifest = *image.manifest;
    scoped(drop_mem) Layer **layers = mem_alloc(manifest.n_layers + 1, sizeof *layers);
    for (size_t i = 0; i < manifest.n_layers; i++) layers[i] = manifest.layers[i];
    manifest.layers = layers;
    if (!(layers[manifest.n_layers++] = image_capture_layer(job, source->workspace, source->snapshot, err)) ||
        image_publish(job, &manifest, (struct naming){ job->build.image }, &image, err) < 0)
        return -1;
    image_set_result(job, &image);
    return 0;
}
