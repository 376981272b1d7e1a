#include "scheduler/state/image.h"

#include "scheduler/state/retention.h"

const StoredTag *image_find_tag(const struct state *state, const char *tenant, const char *project, const char *name) {
    struct reference_text known;
    if (text_equal(name, "default") || reference_shorten(name, &known, &(struct err){ 0 }) < 0) return NULL;
    return state_get(state, KIND_TAG, state_project_key(tenant, project, known.text).text);
}

const char *image_pin(const struct state *state, const char *tenant, const char *project, const char *name) {
    const StoredTag *tag = image_find_tag(state, tenant, project, name);
    return tag ? tag->digest : digest_digits(name) ? name : "";
}

Manifest *image_own_manifest(const struct state *state, const char *tenant, const char *project, const char *digest) {
    const StoredManifest *stored = state_get(state, KIND_MANIFEST, state_project_key(tenant, project, digest).text);
    if (!stored) return NULL;
    return message_unpack(&bothy__internal__v1__manifest__descriptor, slice_of_bytes(stored->packed),
                          &(struct err){ 0 });
}

static Manifest *find_on_node(const Bothy__Internal__V1__NodeInfo *info, const char *name, struct digest *ret_digest) {
    const char *digest = message_pairs_get(MESSAGE_PAIRS(info->images), info->n_images, name) ?: name;
    for (size_t i = 0; i < info->n_image_digests && i < info->n_image_configs; i++) {
        if (!text_equal(info->image_digests[i], digest)) continue;
        Manifest manifest = BOTHY__INTERNAL__V1__MANIFEST__INIT;
        manifest.version = MANIFEST_VERSION;
        manifest.base_digest = info->image_digests[i];
        manifest.config = info->image_configs[i];
        text_copy(ret_digest->text, digest);
        return message_clone(&manifest);
    }
    return NULL;
}

Manifest *image_find(const struct state *state, const char *tenant, const char *project, const char *name,
                     struct digest *ret_digest, struct err *err) {
    text_copy(ret_digest->text, image_pin(state, tenant, project, name));
    Manifest *manifest = image_own_manifest(state, tenant, project, ret_digest->text);
    bool has_nodes = false;
    for (size_t i = 0; !manifest && i < state->nodes.count; i++) {
        const struct node *node = state->node_list[i];
        /* One that is another tenant's own is not trusted to say what an image is. */
        if (!node->info || (node->stored->tenant[0] && !text_equal(node->stored->tenant, tenant))) continue;
        manifest = find_on_node(node->info, name, ret_digest);
        has_nodes = true;
    }
    if (!manifest && !has_nodes)
        err_set(err, ERR_UNAVAILABLE, 0, "no node is ready; try again, or check `bothy status`");
    if (!manifest && has_nodes)
        err_set(err, ERR_IMAGE_NOT_FOUND, 0, "the project %s has no image \"%.200s\"; `bothy image ls` lists them",
                project, name);
    return manifest;
}

int image_add(struct state *state, const char *tenant, const char *project, const Manifest *manifest, int64_t now_us,
              struct digest *ret_digest, struct err *err) {
    if (!manifest || !manifest->config) return err_set(err, ERR_MALFORMED, 0, "the image has no config");
    if (manifest->n_layers > IMAGE_LAYERS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the image has %zu layers; merge them into %d or fewer", manifest->n_layers,
                       IMAGE_LAYERS_MAX);
    for (size_t i = 0; i < manifest->n_layers; i++)
        if (!state_get(state, KIND_BLOB, state_key(tenant, manifest->layers[i]->digest).text))
            return err_set(err, ERR_BLOB_NOT_FOUND, 0, "layer %zu of the image is not in the store; try again", i + 1);
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(manifest, &packed);
    if (packed.len > MANIFEST_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the image's variables and labels are over %s; give it fewer",
                       text_size(MANIFEST_BYTES_MAX).text);
    *ret_digest = digest_of(buf_slice(&packed));
    retention_want(state, tenant, ret_digest->text, now_us);
    struct key name = state_key(project, ret_digest->text);
    if (state_get(state, KIND_MANIFEST, state_key(tenant, name.text).text)) return 0;
    if (state_account(state, tenant)->counts[KIND_MANIFEST] >= MANIFESTS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "a tenant has at most %d images; delete some, and try again in an hour", MANIFESTS_MAX);
    StoredManifest stored = BOTHY__INTERNAL__V1__STORED_MANIFEST__INIT;
    stored.tenant = (char *)tenant;
    stored.name = name.text;
    stored.packed = bytes_of_slice(buf_slice(&packed));
    state_put(state, KIND_MANIFEST, &stored);
    return 0;
}

int image_read_name(const char *typed, struct reference_text *ret_name, struct err *err) {
    if (reference_shorten(typed, ret_name, err) < 0) return -1;
    if (!text_equal(ret_name->text, "default")) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "the image `default` is the cluster's; choose another name");
}

static void announce(struct state *state, const StoredTag *tag, const char *type) {
    size_t len = strcspn(tag->name, "/");
    scoped(drop_mem) char *project = mem_copy(tag->name, len);
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = (char *)type;
    event.tenant = tag->tenant;
    event.project = project;
    event.image = tag->name + len + 1;
    event.message = tag->digest;
    state_emit(state, event);
}

const StoredTag *image_set_name(struct state *state, const char *tenant, const char *project, const char *typed,
                                StoredTag tag, struct err *err) {
    struct reference_text name;
    if (image_read_name(typed, &name, err) < 0) return NULL;
    if (!image_find_tag(state, tenant, project, name.text) &&
        state_account(state, tenant)->counts[KIND_TAG] >= IMAGE_NAMES_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d names of images; delete one", IMAGE_NAMES_MAX);
        return NULL;
    }
    struct key key = state_key(project, name.text);
    tag.tenant = (char *)tenant;
    tag.name = key.text;
    announce(state, &tag, "image.created");
    return state_put(state, KIND_TAG, &tag);
}

void image_remove_name(struct state *state, const StoredTag *tag) {
    announce(state, tag, "image.deleted");
    state_remove(state, KIND_TAG, tag);
}
