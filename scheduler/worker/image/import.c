/* An image from an archive: OCI's layout, or what `docker save` writes, which has manifest.json. */
#include "common/base/text.h"
#include "scheduler/worker/image/pull.h"
#include "scheduler/worker/work.h"

#define refuse(err, ...) err_set(err, ERR_BAD_ARCHIVE, 0, __VA_ARGS__)

struct import {
    struct supply supply;
    struct map files;
    const char *wanted; /* The name that was asked for, or "". */
};

static const char *text_in(const json_t *json, const char *key) {
    return json_string_value(json_object_get(json, key)) ?: "";
}

static const struct content *find_file(const struct import *import, const char *path, struct err *err) {
    const struct entry *entry = files_resolve(&import->files, path, NULL);
    if (entry && entry->type == FILE_TYPE(REGULAR)) return &entry->content;
    (void)refuse(err, "the archive lacks %.200s; save it again", path);
    return NULL;
}

static json_t *read_json(const struct import *import, const char *path, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    const struct content *content = find_file(import, path, err);
    return !content || content_read_all(content, path, OCI_JSON_BYTES_MAX, &text, err) < 0
               ? NULL
               : oci_parse(buf_slice(&text), path, err);
}

static int get_part(void *import, const struct descriptor *part, bool is_manifest, struct spool *spool,
                    struct content *ret_content, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("blobs/%s", part->digest);
    path[strcspn(path, ":")] = '/';
    const struct content *content = find_file(import, path, err);
    if (content) *ret_content = *content;
    return content ? 0 : -1;
}

/* An entry's Nth name, in either kind of archive; or NULL. OCI's may be a bare tag. */
static const char *name_of(const json_t *entry, size_t n) {
    const json_t *notes = json_object_get(entry, "annotations");
    if (!notes) return json_string_value(json_array_get(json_object_get(entry, "RepoTags"), n));
    return n ? NULL
             : json_string_value(json_object_get(notes, "io.containerd.image.name")
                                     ?: json_object_get(notes, "org.opencontainers.image.ref.name"));
}

static bool is_named(const json_t *entry, const char *wanted) {
    struct reference_text its;
    const char *name, *colon = strrchr(wanted, ':');
    for (size_t n = 0; (name = name_of(entry, n)); n++)
        if ((colon && text_equal(name, colon + 1)) ||
            (reference_shorten(name, &its, &(struct err){ 0 }) == 0 && text_equal(its.text, wanted)))
            return true;
    return false;
}

/* Also names the build's image, if the request did not. */
static const json_t *choose(struct import *import, const json_t *entries, struct err *err) {
    const json_t *chosen = json_array_size(entries) == 1 ? json_array_get(entries, 0) : NULL, *entry;
    scoped(buf_free) struct buf names = { 0 };
    size_t i;
    json_array_foreach(entries, i, entry) {
        if (!chosen && is_named(entry, import->wanted)) chosen = entry;
        if (name_of(entry, 0) && names.len < 200) buf_printf(&names, " %s", name_of(entry, 0));
    }
    struct reference_text own;
    if (!chosen) {
        (void)refuse(err, "the archive has %zu images; name one of them:%s", json_array_size(entries),
                     buf_cstr(&names));
    } else if (!import->wanted[0] && (!name_of(chosen, 0) || !strpbrk(name_of(chosen, 0), ":/") ||
                                      reference_shorten(name_of(chosen, 0), &own, err) < 0)) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "the archive does not name its image; give a `name`");
        return NULL;
    } else if (!import->wanted[0]) {
        import->supply.job->build.image = job_text(import->supply.job, own.text);
    }
    return chosen;
}

/* Several entries that have platforms and no names are one image. */
static int import_layout(struct import *import, struct image *ret_image, struct err *err) {
    json_auto_t *index = read_json(import, "index.json", err);
    const json_t *entries = json_object_get(index, "manifests"), *first = json_array_get(entries, 0);
    if (!index) return -1;
    bool is_one = json_object_get(first, "platform") && !name_of(first, 0) && import->wanted[0];
    const json_t *entry = is_one ? oci_choose(index, import->supply.platform, err) : choose(import, entries, err);
    if (!entry) return -1;
    json_auto_t *narrowed = json_pack("{s[O]}", "manifests", entry);
    json_object_del((json_t *)entry, "platform");
    return pull_from(&import->supply, narrowed,
                     (struct naming){ import->supply.job->build.image, "", text_in(entry, "digest") }, ret_image, err);
}

/* Its path has its digest, or else the config does. */
static const struct content *find_sound(const struct import *import, const char *path, const char *digest,
                                        struct err *err) {
    const struct content *content = find_file(import, path, err);
    if (!content || strstr(path, digest_digits(content->digest)) || text_equal(content->digest, digest)) return content;
    err_set(err, ERR_DATA_LOSS, 0, "%.200s is damaged: it does not have its digest; save the image again", path);
    return NULL;
}

static int import_saved(struct import *import, struct image *ret_image, struct err *err) {
    struct job *job = import->supply.job;
    json_auto_t *list = read_json(import, "manifest.json", err);
    const json_t *entry = list ? choose(import, list, err) : NULL, *paths = json_object_get(entry, "Layers");
    const struct content *config_file = entry ? find_sound(import, text_in(entry, "Config"), "", err) : NULL;
    json_auto_t *config = config_file ? read_json(import, text_in(entry, "Config"), err) : NULL;
    if (!config || oci_check_platform(config, import->supply.platform, err) < 0) return -1;
    const json_t *digests = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    size_t count = json_array_size(paths);
    if (count != json_array_size(digests))
        return refuse(err, "the archive's manifest and config differ in their layers; save it again");
    if (count > IMAGE_LAYERS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the image has %zu layers; merge them into %d or fewer", count,
                       IMAGE_LAYERS_MAX);
    Layer *layers[IMAGE_LAYERS_MAX];
    for (size_t i = 0; i < count; i++) {
        const struct content *content = find_sound(import, json_string_value(json_array_get(paths, i)) ?: "",
                                                   json_string_value(json_array_get(digests, i)) ?: "", err);
        if (!content || api_put_blob(job, content, err) < 0) return -1;
        layers[i] = image_new_layer(job, LAYER_FORMAT(OCI), content->digest, content->size_bytes);
    }
    return pull_finish(&import->supply, config, layers, count,
                       (struct naming){ job->build.image, "", config_file->digest }, ret_image, err);
}

static int import_any(struct import *import, struct image *ret_image, struct err *err) {
    struct job *job = import->supply.job;
    if (api_get_tar(job, job->order->build->source->blob_digest, &import->files, err) < 0)
        return err_wrap(err, "cannot read the archive");
    if (map_get(&import->files, "manifest.json")) return import_saved(import, ret_image, err);
    if (map_get(&import->files, "index.json")) return import_layout(import, ret_image, err);
    return refuse(err,
                  "the archive has neither index.json nor manifest.json; make it with `docker save` or `skopeo copy`");
}

int work_import(struct job *job, struct err *err) {
    const char *platform = job->order->plan->platform;
    Step step = BOTHY__V1__STEP__INIT;
    struct image image = { 0 };
    int index = api_begin_step(job, &step, "import", err);
    if (index < 0) return -1;
    struct import import = { { job, (size_t)index, platform[0] ? platform : oci_own_platform(), get_part, &import },
                             .wanted = job->build.image };
    int rc = import_any(&import, &image, err);
    map_drop(&import.files);
    if (rc == 0) image_set_result(job, &image);
    return api_end_step(job, (size_t)index, &step, rc < 0 ? err : NULL, err);
}
