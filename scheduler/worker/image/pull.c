#include "scheduler/worker/image/pull.h"

#include "common/base/text.h"
#include "proto/tree/blob.h"
#include "scheduler/worker/image/registry.h"

#define INDEX_DEPTH_MAX 4
#define CLAIM_LOOK_MS 50

static int check_digest(const struct content *content, const char *wanted, struct err *err) {
    scoped(hasher_free) struct hasher hasher = { .is_sha512 = text_after(wanted, "sha512:") };
    scoped(buf_free) struct buf part = { 0 };
    for (uint64_t done = 0; hasher.is_sha512 && done < content->size_bytes; done += MIB) {
        buf_consume(&part, part.len);
        if (content_read(content, done, MIB, &part, err) < 0) return -1;
        hasher_add(&hasher, buf_slice(&part));
    }
    struct digest found = hasher_finish(&hasher);
    if (!hasher.is_sha512) text_copy(found.text, content->digest);
    if (text_equal(found.text, wanted)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "%.19s is damaged: its bytes have the digest %.19s", wanted, found.text);
}

static int get_part(const struct supply *supply, const struct descriptor *part, bool is_manifest, struct spool *spool,
                    struct content *ret_content, struct err *err) {
    if (part->size_bytes > BLOB_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "a layer is over %s; split it", text_size(BLOB_BYTES_MAX).text);
    return supply->get(supply->ctx, part, is_manifest, spool, ret_content, err) < 0
               ? -1
               : check_digest(ret_content, part->digest, err);
}

static json_t *parse(const struct content *content, const char *what, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    return content_read_all(content, what, OCI_JSON_BYTES_MAX, &text, err) < 0 ? NULL
                                                                               : oci_parse(buf_slice(&text), what, err);
}

static json_t *get_json(const struct supply *supply, const json_t *descriptor, bool is_manifest, struct err *err) {
    scoped(spool_discard) struct spool spool = { supply->job->stash };
    struct descriptor part;
    struct content content;
    if (oci_read_descriptor(descriptor, &part, err) < 0 ||
        get_part(supply, &part, is_manifest, &spool, &content, err) < 0)
        return NULL;
    return parse(&content, is_manifest ? "its manifest" : "its config", err);
}

static Layer *store_layer(const struct supply *supply, const struct descriptor *part, struct err *err) {
    struct job *job = supply->job;
    Question question = QUESTION_INIT;
    question.blob_digest = (char *)part->digest;
    const Answer *answer = job_find(job, question, err);
    if (!answer) return NULL;
    if (answer->blob && !job->order->plan->no_cache) {
        job_say(job, supply->step_index, "layer %.19s is stored already", part->digest);
        return image_new_layer(job, LAYER_FORMAT(OCI), part->digest, answer->blob->size_bytes);
    }
    job_say(job, supply->step_index, "layer %.19s, %s", part->digest, text_size(part->size_bytes).text);
    scoped(spool_discard) struct spool spool = { job->stash };
    struct content content;
    if (get_part(supply, part, false, &spool, &content, err) < 0 || api_put_blob(job, &content, err) < 0) return NULL;
    return image_new_layer(job, LAYER_FORMAT(OCI), content.digest, content.size_bytes);
}

/* A job that waits here then finds the layer stored. */
static Layer *take_layer(const struct supply *supply, const json_t *descriptor, struct err *err) {
    struct job *job = supply->job;
    struct descriptor part;
    if (oci_read_descriptor(descriptor, &part, err) < 0) return NULL;
    scoped(drop_mem) char *key = mem_printf("%s/%s", job->order->build->tenant, part.digest);
    while (!worker_claim(job->worker, key))
        if (job_pause(job, CLAIM_LOOK_MS, err) < 0) return NULL;
    Layer *layer = store_layer(supply, &part, err);
    worker_release(job->worker, key);
    return layer;
}

int pull_finish(const struct supply *supply, const json_t *config, Layer **layers, size_t count, struct naming naming,
                struct image *ret_image, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    scoped(draft_config_free) struct draft_config draft = { 0 };
    if (oci_read_config(&pool, config, &draft, err) < 0) return -1;
    Manifest manifest = BOTHY__INTERNAL__V1__MANIFEST__INIT;
    manifest.n_layers = count;
    manifest.layers = layers;
    manifest.config = draft_config_finish(&pool, &draft);
    return image_publish(supply->job, &manifest, naming, ret_image, err);
}

int pull_from(const struct supply *supply, const json_t *top, struct naming naming, struct image *ret_image,
              struct err *err) {
    json_auto_t *manifest = json_incref((json_t *)top);
    for (int depth = 0; oci_is_index(manifest) && depth < INDEX_DEPTH_MAX; depth++) {
        json_auto_t *index = take_ptr(&manifest);
        const json_t *chosen = oci_choose(index, supply->platform, err);
        if (!chosen || !(manifest = get_json(supply, chosen, true, err))) return -1;
    }
    json_auto_t *config = oci_check_manifest(manifest, err) < 0
                              ? NULL
                              : get_json(supply, json_object_get(manifest, "config"), false, err);
    if (!config || oci_check_platform(config, supply->platform, err) < 0) return -1;
    Layer *layers[IMAGE_LAYERS_MAX];
    const json_t *descriptors = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(descriptors); i++)
        if (!(layers[i] = take_layer(supply, json_array_get(descriptors, i), err))) return -1;
    return pull_finish(supply, config, layers, json_array_size(descriptors), naming, ret_image, err);
}

/* ---- From a registry ---- */

static int download(void *registry, const struct descriptor *part, bool is_manifest, struct spool *spool,
                    struct content *ret_content, struct err *err) {
    return registry_get(registry, is_manifest ? "manifests" : "blobs", part->digest, part->size_bytes, spool,
                        ret_content, err);
}

static int pull(struct supply *supply, const struct reference *reference, const char *name, struct image *ret_image,
                struct err *err) {
    scoped(registry_close) struct registry *registry = supply->ctx = registry_open(supply->job, reference, err);
    scoped(spool_discard) struct spool spool = { supply->job->stash };
    struct content top;
    bool is_pinned = reference->digest[0];
    if (!registry || registry_get(registry, "manifests", is_pinned ? reference->digest : reference->tag,
                                  OCI_JSON_BYTES_MAX, &spool, &top, err) < 0)
        return -1;
    const char *claimed = registry_claimed_digest(registry),
               *digest = job_text(supply->job, is_pinned                ? reference->digest
                                               : digest_digits(claimed) ? claimed
                                                                        : top.digest);
    json_auto_t *json = parse(&top, "its manifest", err);
    /* The digest of a signed manifest of version 1 is of other bytes, so it gets the better reason first. */
    if ((json_object_get(json, "signatures") && oci_check_manifest(json, err) < 0) ||
        check_digest(&top, digest, err) < 0 || !json)
        return -1;
    job_say(supply->job, supply->step_index, "it is %s", digest);
    return pull_from(supply, json, (struct naming){ name, reference_full(reference).text, digest }, ret_image, err);
}

int pull_image(struct job *job, const char *text, const char *name, const char *platform, struct image *ret_image,
               struct err *err) {
    struct reference reference;
    if (reference_parse(text, &reference, err) < 0) return -1;
    scoped(drop_mem) char *step_name = mem_printf("pull %s", reference_short(&reference).text);
    Step step = BOTHY__V1__STEP__INIT;
    int index = api_begin_step(job, &step, step_name, err);
    if (index < 0) return -1;
    struct supply supply = { job, (size_t)index, platform[0] ? platform : oci_own_platform(), download };
    int rc = pull(&supply, &reference, name, ret_image, err);
    return api_end_step(job, (size_t)index, &step, rc < 0 ? err : NULL, err) < 0 || rc < 0
               ? err_wrap(err, "cannot %.200s", step_name)
               : 0;
}
