#include "scheduler/builds/provenance.h"

#include "common/base/clock.h"
#include "common/digest/digest.h"
#include "proto/json.h"

static json_t *strings(char *const *texts, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, json_string(texts[i]));
    return list;
}

static json_t *resource(const char *name, const char *digest) {
    return json_pack("{ss s{ss}}", "name", name, "digest", "sha256", digest_digits(digest) ?: "");
}

static void add_once(json_t *list, json_t *item) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item)) return json_decref(item);
    json_array_append_new(list, item);
}

static json_t *subjects(const Build *build) {
    json_t *list = json_array();
    for (size_t i = 0; i < build->n_steps; i++) {
        const Step *step = build->steps[i];
        for (size_t k = 0; k < step->n_artifacts; k++) {
            scoped(drop_mem) char *name = mem_printf("%s/%s", step->name, step->artifacts[k]->path);
            json_array_append_new(list, resource(name, step->artifacts[k]->digest));
        }
    }
    return list;
}

static json_t *dependencies(const Build *build) {
    json_t *list = json_pack("[o]", resource("source", build->source_digest));
    const Source *source = build->source;
    if (build->git_commit[0]) {
        scoped(drop_mem) char *uri =
            mem_printf("git+%s@%s", source->git_url, source->git_ref[0] ? source->git_ref : "HEAD");
        json_array_append_new(list, json_pack("{ss s{ss}}", "uri", uri, "digest", "gitCommit", build->git_commit));
    }
    for (size_t i = 0; i < build->n_steps; i++)
        if (build->steps[i]->image_digest[0])
            add_once(list, resource(build->steps[i]->image, build->steps[i]->image_digest));
    return list;
}

static json_t *steps(const Build *build) {
    json_t *list = json_array();
    for (size_t i = 0; i < build->n_steps; i++) {
        const Step *step = build->steps[i];
        json_array_append_new(list, json_pack("{ss ss ss so ss sb so}", "name", step->name, "command", step->command,
                                              "imageDigest", step->image_digest, "needs",
                                              strings(step->needs, step->n_needs), "inputsDigest", step->inputs_digest,
                                              "cached", step->cached, "hosts", strings(step->hosts, step->n_hosts)));
    }
    return list;
}

void provenance_write(const StoredBuild *stored, const char *api_url, struct buf *out) {
    const Build *build = stored->build;
    const BuildPlan *plan = stored->plan;
    scoped(drop_mem) char *type = mem_printf("%s/pipeline/v1", api_url);
    json_t *asked =
        json_pack("{so ss}", "source", json_from_message(build->source), plan->pipeline[0] ? "pipeline" : "file",
                  plan->pipeline[0] ? plan->pipeline
                  : plan->file[0]   ? plan->file
                                    : "bothy.yaml");
    json_t *own = json_pack("{ss ss so so}", "tenant", build->tenant, "project", build->project, "authors",
                            strings(build->authors, build->n_authors), "steps", steps(build));
    json_t *definition = json_pack("{ss so so so}", "buildType", type, "externalParameters", asked,
                                   "internalParameters", own, "resolvedDependencies", dependencies(build));
    json_t *run =
        json_pack("{s{ss s{ss}} s{ss ss ss}}", "builder", "id", api_url, "version", "bothy", BOTHY_VERSION, "metadata",
                  "invocationId", build->id, "startedOn", clock_format(timestamp_us(build->create_time)).text,
                  "finishedOn", clock_format(timestamp_us(build->end_time)).text);
    json_append(out, json_pack("{ss so ss s{so so}}", "_type", "https://in-toto.io/Statement/v1", "subject",
                               subjects(build), "predicateType", "https://slsa.dev/provenance/v1", "predicate",
                               "buildDefinition", definition, "runDetails", run));
}
