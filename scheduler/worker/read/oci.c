#include "scheduler/worker/read/oci.h"

#include "common/base/text.h"
#include "proto/wire/reference.h"
#include "tools/sdk/c/calls/request.h"

#include <strings.h>

#define refuse(err, ...) err_set(err, ERR_BAD_ARCHIVE, 0, __VA_ARGS__)

static const char *text_in(const json_t *json, const char *key) {
    return json_string_value(json_object_get(json, key)) ?: "";
}

json_t *oci_parse(struct slice text, const char *what, struct err *err) {
    json_error_t problem;
    json_t *json = json_loadb(text.len ? (const char *)text.ptr : "", text.len, JSON_REJECT_DUPLICATES, &problem);
    if (!json) (void)refuse(err, "%s is not JSON: %s", what, problem.text);
    return json;
}

int oci_read_descriptor(const json_t *json, struct descriptor *ret_descriptor, struct err *err) {
    json_int_t size = json_integer_value(json_object_get(json, "size"));
    *ret_descriptor = (struct descriptor){ text_in(json, "mediaType"), text_in(json, "digest"), (uint64_t)size };
    scoped(drop_mem) char *pinned = mem_printf("x@%s", ret_descriptor->digest);
    if (size >= 0 && reference_parse(pinned, &(struct reference){ 0 }, err) == 0) return 0;
    return refuse(err, "the image names a part by \"%.80s\", which is no SHA-256 or SHA-512 digest",
                  ret_descriptor->digest);
}

const char *oci_own_platform(void) {
#ifdef __aarch64__
    return "linux/arm64";
#else
    return "linux/amd64";
#endif
}

static char *platform_of(const json_t *json) {
    const char *variant = text_in(json, "variant");
    return mem_printf("%s/%s%s%s", text_in(json, "os"), text_in(json, "architecture"), *variant ? "/" : "", variant);
}

/* 2 for the very one, 1 for a variant of it, or 0. */
static int rank(const char *offered, const char *wanted) {
    const char *rest = text_after(offered, wanted);
    return !rest ? 0 : !*rest ? 2 : *rest == '/';
}

const json_t *oci_choose(const json_t *index, const char *platform, struct err *err) {
    const json_t *entries = json_object_get(index, "manifests"), *best = NULL, *entry;
    scoped(buf_free) struct buf others = { 0 };
    size_t i;
    int best_rank = 0;
    json_array_foreach(entries, i, entry) {
        const json_t *its = json_object_get(entry, "platform");
        scoped(drop_mem) char *offered = platform_of(its);
        if (!its && json_array_size(entries) == 1) return entry;
        if (its && others.len < 200 && !text_after(offered, "unknown/")) buf_printf(&others, " %s", offered);
        if (rank(offered, platform) > best_rank) best_rank = rank(offered, platform), best = entry;
    }
    if (!best)
        err_set(err, ERR_IMAGE_NOT_FOUND, 0, "the image is not made for %.40s, but for:%s", platform,
                others.len ? buf_cstr(&others) : " none");
    return best;
}

static bool is_layer_type(const char *type) {
    const char *rest = text_after(type, "application/vnd.oci.image.layer.")
                           ?: text_after(type, "application/vnd.docker.image.rootfs.");
    const char *packing = rest ? strstr(rest, "tar") : NULL;
    return packing && (!packing[3] || text_equal(packing + 4, "gzip") || text_equal(packing + 4, "zstd"));
}

int oci_check_manifest(const json_t *manifest, struct err *err) {
    const char *type = text_in(json_object_get(manifest, "config"), "mediaType");
    const json_t *layers = json_object_get(manifest, "layers"), *layer;
    size_t i;
    if (json_integer_value(json_object_get(manifest, "schemaVersion")) != 2)
        return refuse(err, "its manifest is not of version 2; push it again with a newer tool");
    if (!text_equal(type, "application/vnd.oci.image.config.v1+json") &&
        !text_equal(type, "application/vnd.docker.container.image.v1+json"))
        return refuse(err, "it is no container's image, but \"%.100s\"", type);
    if (json_array_size(layers) > IMAGE_LAYERS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the image has %zu layers; merge them into %d or fewer",
                       json_array_size(layers), IMAGE_LAYERS_MAX);
    json_array_foreach(layers, i, layer)
        if (!is_layer_type(text_in(layer, "mediaType")))
            return refuse(err, "layer %zu is \"%.100s\"; only tar, plain or with gzip or zstd, is read", i + 1,
                          text_in(layer, "mediaType"));
    return 0;
}

/* ---- Configs ---- */

const char *oci_join_path(struct pool *pool, const char *directory, const char *path) {
    scoped(drop_mem) char *whole = mem_printf("%s/%s", *path == '/' ? "" : directory, path);
    char *out = pool_alloc(pool, strlen(whole) + 2, 1), *end = out;
    for (char *rest = whole, *name; (name = strsep(&rest, "/"));) {
        if (text_equal(name, ".."))
            *(end = strrchr(out, '/') ?: out) = '\0';
        else if (*name && !text_equal(name, "."))
            end = stpcpy(stpcpy(end, "/"), name);
    }
    return *out ? out : "/";
}

static struct texts texts_in(struct pool *pool, const json_t *json, const char *key) {
    struct texts texts = { 0 };
    const json_t *item;
    size_t i;
    json_array_foreach(json_object_get(json, key), i, item)
        if (json_is_string(item)) texts_add(pool, &texts, json_string_value(item));
    return texts;
}

static int put_all(struct map *map, json_t *object, struct err *err) {
    const char *key;
    const json_t *value;
    json_object_foreach(object, key, value) map_put(map, key, (void *)(json_string_value(value) ?: ""));
    if (map->count <= MESSAGE_MAP_ENTRIES_MAX) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "the image has over %d labels or ports", MESSAGE_MAP_ENTRIES_MAX);
}

int oci_check_platform(const json_t *json, const char *platform, struct err *err) {
    scoped(drop_mem) char *offered = platform_of(json);
    if (!*text_in(json, "os") || !*text_in(json, "architecture") || rank(offered, platform) || rank(platform, offered))
        return 0;
    return err_set(err, ERR_IMAGE_MISMATCH, 0, "the image is made for %.60s, not %.40s; use one that is", offered,
                   platform);
}

int oci_read_config(struct pool *pool, const json_t *json, struct draft_config *ret_draft, struct err *err) {
    const json_t *config = json_object_get(json, "config");
    *ret_draft = (struct draft_config){ texts_in(pool, config, "Env"),
                                        texts_in(pool, config, "Entrypoint"),
                                        texts_in(pool, config, "Cmd"),
                                        texts_in(pool, config, "Shell"),
                                        .user = *text_in(config, "User") ? text_in(config, "User") : "root",
                                        .workdir = oci_join_path(pool, "/", text_in(config, "WorkingDir")) };
    if (put_all(&ret_draft->labels, json_object_get(config, "Labels"), err) < 0) return -1;
    return put_all(&ret_draft->ports, json_object_get(config, "ExposedPorts"), err);
}

struct draft_config draft_config_of(struct pool *pool, const Bothy__V1__ImageConfig *config) {
    struct draft_config draft = { .user = config->user, .workdir = config->workdir };
    texts_add_all(pool, &draft.env, config->env, config->n_env);
    texts_add_all(pool, &draft.entrypoint, config->entrypoint, config->n_entrypoint);
    texts_add_all(pool, &draft.cmd, config->cmd, config->n_cmd);
    texts_add_all(pool, &draft.shell, config->shell, config->n_shell);
    for (size_t i = 0; i < config->n_ports; i++) map_put(&draft.ports, config->ports[i], "");
    for (size_t i = 0; i < config->n_labels; i++)
        map_put(&draft.labels, config->labels[i]->key, config->labels[i]->value);
    return draft;
}

Bothy__V1__ImageConfig *draft_config_finish(struct pool *pool, const struct draft_config *draft) {
    Bothy__V1__ImageConfig *config = request_message(pool, &bothy__v1__image_config__descriptor);
    struct texts ports = { 0 };
    MAP_FOREACH(port, &draft->ports) texts_add(pool, &ports, port->key);
#define SET(field, list) config->field = (list).items, config->n_##field = (list).count
    SET(env, draft->env);
    SET(entrypoint, draft->entrypoint);
    SET(cmd, draft->cmd);
    SET(shell, draft->shell);
    SET(ports, ports);
#undef SET
    config->user = (char *)draft->user;
    config->workdir = (char *)draft->workdir;
    texts_set_pairs(pool, config, "labels", &draft->labels);
    return config;
}

void draft_config_free(struct draft_config *draft) {
    map_drop(&draft->ports);
    map_drop(&draft->labels);
}

/* ---- Challenges ---- */

char *oci_challenge_parameter(const char *challenge, const char *name) {
    for (const char *at = challenge + strcspn(challenge, " "); *(at += strspn(at, " ,"));) {
        size_t len = strcspn(at, "=,");
        bool is_wanted = len == strlen(name) && strncasecmp(at, name, len) == 0;
        at += len + (at[len] == '=');
        bool is_quoted = *at == '"';
        scoped(buf_free) struct buf value = { 0 };
        for (at += is_quoted; *at && *at != (is_quoted ? '"' : ','); at++) {
            at += is_quoted && *at == '\\' && at[1];
            buf_append(&value, slice_of(at, 1));
        }
        if (is_wanted) return mem_strdup(buf_cstr(&value));
        at += *at == '"';
    }
    return NULL;
}
