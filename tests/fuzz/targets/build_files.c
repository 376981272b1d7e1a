/* What a build reads of a tenant's or a registry's. Input: a line that names the kind of text, and then the text. */
#include "proto/wire/reference.h"
#include "scheduler/worker/read/dockerfile.h"
#include "scheduler/worker/read/oci.h"
#include "scheduler/worker/read/pipeline.h"
#include "tests/fuzz/support/fuzz.h"

static bool is_read(const void *result, const struct err *err) {
    require(result || text_after(err->text, "file:"));
    return succeeded(result ? 0 : -1, err);
}

static void read_pipeline(struct slice text) {
    struct err err;
    scoped(pipeline_free) struct pipeline *pipeline = pipeline_read("file", text, &err);
    for (size_t i = 0; is_read(pipeline, &err) && i < pipeline->count; i++)
        for (size_t k = 0; k < pipeline->steps[i].needs.count; k++) require(pipeline->steps[i].need_indexes[k] < i);
}

static void read_dockerfile(struct slice text) {
    struct err err;
    scoped(dockerfile_free) struct dockerfile *file = dockerfile_read("file", text, &err);
    for (size_t i = 0; is_read(file, &err) && i < file->count; i++) require(file->instructions[i].line > i);
}

static void read_patterns(struct slice text) {
    scoped(drop_mem) char *path = take_line(&text);
    scoped(patterns_free) struct patterns patterns = { 0 };
    struct err err;
    if (succeeded(patterns_read(&patterns, "file", text, &err), &err) && patterns_cover_all_of(&patterns, path))
        require(patterns_cover(&patterns, path));
}

/* A path goes into a URL as it is. */
static void read_reference(struct slice text) {
    scoped(drop_mem) char *line = take_line(&text);
    struct reference reference, again;
    struct err err;
    free(oci_challenge_parameter(line, "realm"));
    if (!succeeded(reference_parse(line, &reference, &err), &err)) return;
    require(!strstr(reference.path, "..") && !strpbrk(reference.path, "?#% @:") && !strpbrk(reference.host, "/?#% @"));
    require(reference_parse(reference_short(&reference).text, &again, &err) == 0);
    require(text_equal(again.host, reference.host) && text_equal(again.path, reference.path));
}

static void read_image_json(struct slice text) {
    struct err err;
    json_auto_t *json = oci_parse(text, "it", &err);
    if (!succeeded(json ? 0 : -1, &err)) return;
    scoped(pool_free) struct pool pool = { 0 };
    scoped(draft_config_free) struct draft_config draft = { 0 };
    (void)succeeded(
        oci_is_index(json) ? (oci_choose(json, "linux/amd64", &err) ? 0 : -1) : oci_check_manifest(json, &err), &err);
    (void)succeeded(oci_check_platform(json, "linux/arm64/v8", &err), &err);
    if (succeeded(oci_read_config(&pool, json, &draft, &err), &err))
        require(draft_config_finish(&pool, &draft)->workdir[0] == '/');
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *kind = take_line(&input);
    if (text_equal(kind, "pipeline")) read_pipeline(input);
    if (text_equal(kind, "dockerfile")) read_dockerfile(input);
    if (text_equal(kind, "patterns")) read_patterns(input);
    if (text_equal(kind, "reference")) read_reference(input);
    if (text_equal(kind, "json")) read_image_json(input);
}
