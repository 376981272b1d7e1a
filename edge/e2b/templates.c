/* A template is an image, and its tags are the image's. The tag that E2B leaves out is `default`. */
#include "edge/e2b/ask.h"

#define DEFAULT_TAG ":default"
#define IMAGE_BYTES 2048 /* About what one takes as JSON. */

static const struct {
    const char *template, *image, *recipe;
} built_in[] = {
    { "base", "e2b-base", "build-default" },
    { "code-interpreter-v1", "e2b-data", "build-extra data" },
};

static bool has_tag(const char *name) { return strchr(strrchr(name, '/') ?: name, ':'); }

json_t *template_with_tag(const char *template) {
    return json_sprintf("%s%s", template, has_tag(template) ? "" : DEFAULT_TAG);
}

json_t *template_of(const char *image) {
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (text_equal(image, built_in[i].image)) return json_string(built_in[i].template);
    const char *tag = strrchr(image, ':');
    return json_stringn(image, tag && text_equal(tag, DEFAULT_TAG) ? (size_t)(tag - image) : strlen(image));
}

const char *template_label(const Bothy__V1__Image *image, const char *key) {
    return (image->config ? message_pairs_get(MESSAGE_PAIRS(image->config->labels), image->config->n_labels, key)
                          : NULL)
               ?: "";
}

static Bothy__V1__Image *get_image(struct ask *ask, const char *name) {
    scoped(drop_message) Bothy__V1__ImageServiceGetResponse *got = ASK(ask, IMAGE_GET, "{ss}", "image", name);
    return got ? message_clone(got->image) : NULL;
}

Bothy__V1__Image *template_find(struct ask *ask, const char *template) {
    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        if (!text_equal(template, built_in[i].template)) continue;
        Bothy__V1__Image *image = get_image(ask, built_in[i].image);
        if (!image && ask->err->reason == ERR_IMAGE_NOT_FOUND)
            REFUSE(ask, IMAGE_NOT_FOUND,
                   "the cluster lacks the template %s; its operator makes that with `%s`, as docs/images.md says",
                   template, built_in[i].recipe);
        return image;
    }
    json_auto_t *tagged = template_with_tag(template);
    Bothy__V1__Image *image = get_image(ask, json_string_value(tagged));
    if (!image && ask->err->reason == ERR_IMAGE_NOT_FOUND && !has_tag(template)) image = get_image(ask, template);
    if (!image && ask->err->reason == ERR_IMAGE_NOT_FOUND)
        REFUSE(ask, IMAGE_NOT_FOUND, "template '%.200s' not found; `bothy image ls` lists them", template);
    return image;
}

struct gathering {
    struct errand *errand;
    json_t *images;
};

static int gather(void *ctx, const void *item, struct err *err) {
    struct gathering *gathering = ctx;
    const Bothy__V1__Image *image = item;
    if (!image->project[0]) return 0;
    json_object_set_new(gathering->images, image->name,
                        json_pack("{ss ss so}", "digest", image->digest, "buildID", template_label(image, "e2b.build"),
                                  "createdAt", time_json(image->create_time)));
    return errand_hold(gathering->errand, IMAGE_BYTES, err);
}

json_t *template_images(struct ask *ask) {
    json_auto_t *images = json_object();
    int rc = ask_pages(ask, METHOD_IMAGE_LIST, json_pack("{ss}", "project", ask_project(ask)), "images", gather,
                       &(struct gathering){ ask->errand, images });
    return rc < 0 ? NULL : json_incref(images);
}

/* ---- Tags ---- */

static json_t *tags_of(struct ask *ask, const char *template) {
    json_auto_t *images = template_images(ask);
    json_t *tags = images ? json_array() : NULL, *image;
    const char *name;
    json_object_foreach(images, name, image) {
        const char *tag = text_after(text_after(name, template) ?: "", ":");
        if (!tag) continue;
        json_object_set_new(image, "tag", json_string(tag));
        json_array_append(tags, image);
    }
    return tags;
}

static int list_tags(struct ask *ask) {
    json_auto_t *tags = tags_of(ask, ask->words[0]);
    if (tags && !json_array_size(tags)) return REFUSE(ask, IMAGE_NOT_FOUND, "template '%s' not found", ask->words[0]);
    return tags ? ask_reply(ask, 200, json_incref(tags)) : -1;
}

static int exists(struct ask *ask) {
    scoped(drop_message) Bothy__V1__Image *image = template_find(ask, ask->words[0]);
    if (!image && ask->err->reason != ERR_IMAGE_NOT_FOUND) return -1;
    json_auto_t *tags = image ? NULL : tags_of(ask, ask->words[0]);
    if (!image && !json_array_size(tags))
        return tags ? REFUSE(ask, IMAGE_NOT_FOUND, "template '%s' not found", ask->words[0]) : -1;
    return ask_reply(ask, 200, json_pack("{ss sb}", "templateID", ask->words[0], "public", false));
}

int template_add_tags(struct ask *ask, const char *image, const char *template, const json_t *tags) {
    size_t len = has_tag(template) ? (size_t)(strrchr(template, ':') - template) : strlen(template);
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (TELL(ask, IMAGE_TAG, "{ss so}", "image", image, "name",
                 json_sprintf("%.*s:%s", (int)len, template, json_string_value(json_array_get(tags, i)) ?: "")) < 0)
            return -1;
    return 0;
}

static int assign_tags(struct ask *ask) {
    const char *target = text_in(ask->body, "target");
    json_t *tags = json_object_get(ask->body, "tags");
    scoped(drop_message) Bothy__V1__Image *image = template_find(ask, target);
    if (!image || template_add_tags(ask, image->name, target, tags) < 0) return -1;
    return ask_reply(ask, 201, json_pack("{ss sO*}", "buildID", template_label(image, "e2b.build"), "tags", tags));
}

static int remove_tags(struct ask *ask) {
    const json_t *tags = json_object_get(ask->body, "tags");
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (TELL(ask, IMAGE_DELETE, "{so}", "image",
                 json_sprintf("%s:%s", text_in(ask->body, "name"), json_string_value(json_array_get(tags, i)) ?: "")) <
            0)
            return -1;
    return ask_reply(ask, 204, NULL);
}

const struct endpoint template_endpoints[] = {
    { "GET", "/templates/aliases/*", exists },
    { "GET", "/templates/*/tags", list_tags },
    { "POST", "/templates/tags", assign_tags },
    { "DELETE", "/templates/tags", remove_tags },
    { 0 },
};
