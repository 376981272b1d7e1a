/* A snapshot of E2B's outlasts its sandbox and serves as a template. So it is a captured image, whose name says which
 * sandbox it is of. A name that the client gives it is one more name of that image. */
#include "common/crypto.h"
#include "edge/e2b/ask.h"

#define PREFIX "snapshot-"
#define SUFFIX_CHARS 8
#define PAGE_DEFAULT 100

static bool is_snapshot(const char *name) {
    return text_after(name, PREFIX) && strcspn(name, ":") == strlen(PREFIX) + ID_CHARS + 1 + SUFFIX_CHARS;
}

/* The names of the images that have that one's digest, and are snapshots' own or are not. */
static json_t *twins_of(json_t *images, const char *name, bool snapshots) {
    const char *digest = text_in(json_object_get(images, name), "digest"), *other;
    json_t *twins = json_array(), *image;
    json_object_foreach(images, other, image)
        if (is_snapshot(other) == snapshots && text_equal(text_in(image, "digest"), digest))
            json_array_append_new(twins, json_string(other));
    return twins;
}

static int await_build(struct ask *ask, const char *id) {
    scoped(drop_message) Bothy__V1__BuildServiceWatchResponse *last =
        ASK(ask, BUILD_WATCH, "{ss sb}", "build", id, "no_logs", true);
    if (!last) return -1;
    if (last->build->state == BOTHY__V1__BUILD_STATE__BUILD_STATE_SUCCEEDED) return 0;
    return REFUSE(ask, FAILED_PRECONDITION, "the snapshot could not be made: %s", last->build->state_message);
}

static int create(struct ask *ask) {
    scoped(drop_message) Bothy__V1__Workspace *workspace = sandbox_get(ask, ask->words[0]);
    if (!workspace) return -1;
    char suffix[SUFFIX_CHARS + 1];
    crypto_random_word(suffix, SUFFIX_CHARS);
    scoped(drop_mem) char *id = mem_printf(PREFIX "%s-%s:default", workspace->id, suffix);
    const char *name = text_in(ask->body, "name");
    json_auto_t *names = name[0] ? json_pack("[o]", template_with_tag(name)) : json_array();
    scoped(drop_message) Bothy__V1__ImageServiceCaptureResponse *begun =
        ASK(ask, IMAGE_CAPTURE, "{ss ss}", "workspace", workspace->id, "name", id);
    if (!begun || await_build(ask, begun->build->id) < 0) return -1;
    if (!name[0] || TELL(ask, IMAGE_TAG, "{ss sO}", "image", id, "name", json_array_get(names, 0)) == 0)
        return ask_reply(ask, 201, json_pack("{ss sO}", "snapshotID", id, "names", names));
    (void)errand_tell(ask->errand, METHOD_IMAGE_DELETE, json_pack("{ss}", "image", id), &(struct err){ 0 });
    return -1;
}

static bool is_called(const char *name, const char *wanted) {
    const char *rest = text_after(name, wanted);
    return rest && (!*rest || *rest == ':');
}

static int list(struct ask *ask) {
    uint64_t limit = 0;
    json_auto_t *images = number_in(ask, ask->query, "limit", PAGE_DEFAULT, &limit) < 0 ? NULL : template_images(ask),
                *page = json_array();
    if (!images) return -1;
    const char *sandbox = text_in(ask->query, "sandboxID"), *wanted = text_in(ask->query, "name"), *id;
    json_t *image;
    json_object_foreach(images, id, image) {
        if (!is_snapshot(id) || !text_after(id + strlen(PREFIX), sandbox) ||
            strcmp(id, text_in(ask->query, "nextToken")) < 0)
            continue;
        json_auto_t *names = twins_of(images, id, false);
        bool is_wanted = !wanted[0] || is_called(id, wanted);
        for (size_t i = 0; i < json_array_size(names); i++)
            is_wanted |= is_called(json_string_value(json_array_get(names, i)), wanted);
        if (!is_wanted) continue;
        if (json_array_size(page) == (limit ?: PAGE_DEFAULT)) {
            errand_add_field(ask->errand, "x-next-token", id);
            break;
        }
        json_array_append_new(page, json_pack("{ss sO}", "snapshotID", id, "names", names));
    }
    return ask_reply(ask, 200, json_incref(page));
}

/* A snapshot goes with its names, unless another is just the same; a name goes with its snapshots. */
static int delete_one(struct ask *ask) {
    json_auto_t *images = template_images(ask), *tagged = template_with_tag(ask->words[0]);
    if (!images) return -1;
    const char *name = json_string_value(tagged);
    if (!json_object_get(images, name))
        return REFUSE(ask, IMAGE_NOT_FOUND, "there is no snapshot or template \"%s\"", ask->words[0]);
    json_auto_t *snapshots = twins_of(images, name, true);
    json_auto_t *doomed = !is_snapshot(name)                ? json_incref(snapshots)
                          : json_array_size(snapshots) == 1 ? twins_of(images, name, false)
                                                            : json_array();
    json_array_append(doomed, tagged);
    for (size_t i = 0; i < json_array_size(doomed); i++)
        if (TELL(ask, IMAGE_DELETE, "{sO}", "image", json_array_get(doomed, i)) < 0) return -1;
    return ask_reply(ask, 204, NULL);
}

const struct endpoint snapshot_endpoints[] = {
    { "POST", "/sandboxes/*/snapshots", create },
    { "GET", "/snapshots", list },
    { "DELETE", "/templates/*", delete_one },
    { 0 },
};
