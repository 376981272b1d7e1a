#include "scheduler/worker/read/pipeline.h"

#include "common/base/text.h"
#include "common/digest/digest.h"
#include "common/yaml.h"
#include "proto/egress/rule.h"
#include "proto/tree/path.h"
#include "proto/wire/name.h"
#include "proto/wire/reference.h"

#define LIST_ITEMS_MAX 500
#define MAP_ENTRIES_MAX 200
#define VARIABLE_BYTES_MAX (4 * KIB)
#define TIMEOUT_MS_MAX (24 * 3600 * UINT64_C(1000))

struct reader {
    yaml_document_t document;
    struct pipeline *pipeline;
    size_t line; /* Of what is being read. */
};

static const yaml_node_t *visit(struct reader *reader, int index) {
    const yaml_node_t *node = yaml_document_get_node(&reader->document, index);
    reader->line = node->start_mark.line + 1;
    return node;
}

#define refuse(err, ...) err_set(err, ERR_INVALID_ARGUMENT, 0, __VA_ARGS__)

static char *keep(struct reader *reader, const char *text) {
    return pool_keep(&reader->pipeline->pool, mem_strdup(text));
}

/* ---- Values ---- */

static bool is_blank(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           !node->data.scalar.length;
}

/* It borrows from the document. */
static const char *read_text(const yaml_node_t *node, const char *key, struct err *err) {
    const char *text = yaml_scalar(node);
    if (text && strlen(text) == node->data.scalar.length && text_is_utf8(slice_str(text))) return text;
    (void)refuse(err, "`%.80s` takes a single value, as text", key);
    return NULL;
}

static int read_word(struct reader *reader, const yaml_node_t *node, const char *key, const char **ret_text,
                     struct err *err) {
    const char *text = read_text(node, key, err);
    if (text && (!*text || strlen(text) > STEP_COMMAND_BYTES_MAX))
        return refuse(err, "`%s` is empty, or over %s", key, text_size(STEP_COMMAND_BYTES_MAX).text);
    return text && (*ret_text = keep(reader, text)) ? 0 : -1;
}

/* May replace the item with a clean form of it. */
typedef int item_fn(struct reader *reader, const char **item, struct err *err);

/* A single value is a list of one. */
static int read_list(struct reader *reader, const yaml_node_t *node, const char *key, item_fn *check, struct texts *out,
                     struct err *err) {
    bool is_list = node->type == YAML_SEQUENCE_NODE;
    size_t count =
               is_list ? (size_t)(node->data.sequence.items.top - node->data.sequence.items.start) : !is_blank(node),
           bytes = 0;
    if (node->type == YAML_MAPPING_NODE || count > LIST_ITEMS_MAX)
        return refuse(err, "`%s` takes a list, like [a, b], of at most %d", key, LIST_ITEMS_MAX);
    *out = (struct texts){ pool_alloc(&reader->pipeline->pool, count + 1, sizeof(char *)), count };
    for (size_t i = 0; i < count; i++) {
        const char *item = read_text(is_list ? visit(reader, node->data.sequence.items.start[i]) : node, key, err);
        if (item && (bytes += strlen(item)) > STEP_COMMAND_BYTES_MAX)
            return refuse(err, "`%s` is over %s", key, text_size(STEP_COMMAND_BYTES_MAX).text);
        if (!item || (check && check(reader, &item, err) < 0)) return -1;
        out->items[i] = keep(reader, item);
    }
    return 0;
}

typedef int pair_fn(struct reader *reader, const char *key, const yaml_node_t *value, void *ctx, struct err *err);

static int read_pairs(struct reader *reader, const yaml_node_t *node, const char *what, pair_fn *read, void *ctx,
                      struct err *err) {
    if (is_blank(node)) return 0;
    if (node->type != YAML_MAPPING_NODE)
        return refuse(err, "%.100s takes lines of the form `key: value`, indented beneath it", what);
    scoped(map_drop) struct map seen = { 0 };
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *value = yaml_document_get_node(&reader->document, pair->value);
        const char *key = read_text(visit(reader, pair->key), "a key", err);
        if (key && map_put(&seen, key, reader)) return refuse(err, "`%.80s` is there twice; remove one", key);
        if (seen.count > MAP_ENTRIES_MAX) return refuse(err, "%.100s has over %d keys", what, MAP_ENTRIES_MAX);
        if (!key || read(reader, key, value, ctx, err) < 0) return -1;
    }
    return 0;
}

/* ---- A step ---- */

static int check_output(struct reader *reader, const char **item, struct err *err) {
    char *clean = **item && !strpbrk(*item, "*?") ? tree_path_clean(*item, true, err) : NULL;
    if (!clean)
        return refuse(err,
                      "the output \"%.100s\" is no file or directory beneath the step's own, and cannot be a pattern",
                      *item);
    *item = *clean ? clean : ".";
    pool_keep(&reader->pipeline->pool, clean);
    return 0;
}

static int check_input(struct reader *reader, const char **item, struct err *err) {
    scoped(drop_mem) char *clean = **item ? tree_path_clean(*item + (**item == '!'), true, err) : NULL;
    return clean ? 0 : refuse(err, "the input \"%.100s\" is not within the source; write . for all of that", *item);
}

static int check_rule(struct reader *reader, const char **item, struct err *err) {
    return rule_parse(*item, RULE_ANY, &(struct rule){ 0 }, err);
}

static int check_secret(struct reader *reader, const char **item, struct err *err) {
    return name_check("a secret's name", *item, err);
}

static int read_variable(struct reader *reader, const char *key, const yaml_node_t *value, void *env, struct err *err) {
    const char *text = read_text(value, key, err);
    if (!*key || strchr(key, '=')) return refuse(err, "\"%.80s\" cannot name an environment variable", key);
    if (text && strlen(text) > VARIABLE_BYTES_MAX) return refuse(err, "the value of %.80s is too long", key);
    if (text) map_put(env, key, keep(reader, text));
    return text ? 0 : -1;
}

static int read_cache(struct reader *reader, const char *key, const yaml_node_t *value, void *caches, struct err *err) {
    const char *path = NULL;
    if (name_check("a cache's name", key, err) < 0 || read_word(reader, value, key, &path, err) < 0) return -1;
    if (*path != '/') return refuse(err, "give the cache %s an absolute path, like /home/user/.npm", key);
    map_put(caches, key, (void *)path);
    return 0;
}

static int read_inputs(struct reader *reader, const yaml_node_t *value, struct step_spec *step, struct err *err) {
    struct texts inputs;
    step->inputs_line = reader->line;
    if (read_list(reader, value, "inputs", check_input, &inputs, err) < 0) return -1;
    for (size_t i = 0; i < inputs.count; i++)
        if (patterns_add(&step->inputs, inputs.items[i], err) < 0) return -1;
    return 0;
}

static int read_image(struct reader *reader, const yaml_node_t *value, struct step_spec *step, struct err *err) {
    step->image_line = reader->line;
    if (read_word(reader, value, "image", &step->image, err) < 0) return -1;
    return digest_digits(step->image) ? 0 : reference_parse(step->image, &(struct reference){ 0 }, err);
}

static int read_amount(const char *key, const char *text, struct step_spec *step, struct err *err) {
    uint64_t port = 0;
    if (text_equal(key, "cpu")) return text_parse_cores(text, &step->resources.cpu_millicores, err);
    if (text_equal(key, "memory")) return text_parse_size(text, &step->resources.memory_bytes, err);
    if (text_equal(key, "disk")) return text_parse_size(text, &step->resources.disk_bytes, err);
    if (text_equal(key, "port") && (!text_parse_u64(text, &port) || port < 1 || port > UINT16_MAX))
        return refuse(err, "\"%.80s\" is not a port; give one from 1 to 65535", text);
    if (port) return step->port = (uint32_t)port, 0;
    if (text_parse_duration(text, &step->timeout_ms, err) < 0) return -1;
    return step->timeout_ms && step->timeout_ms <= TIMEOUT_MS_MAX
               ? 0
               : refuse(err, "`%s` must be above 0, and at most 24h", key);
}

static bool is_among(const char *key, const char *words) {
    scoped(drop_mem) char *list = mem_printf(", %s,", words), *word = mem_printf(", %s,", key);
    return !strchr(key, ',') && strstr(list, word);
}

static int read_step_key(struct reader *reader, const char *key, const yaml_node_t *value, void *ctx, struct err *err) {
    struct step_spec *step = ctx;
    const char *keys =
        step->is_release
            ? "run, port, ready, ready_timeout, needs, inputs, image, user, env, network, secrets, cpu, memory, disk"
            : "run, needs, inputs, outputs, image, user, env, network, secrets, caches, timeout, cpu, memory, disk";
    if (!is_among(key, keys))
        return refuse(err, "%s has no `%.80s`; it may have: %s", step->is_release ? "a release" : "a step", key, keys);
    if (text_equal(key, "needs")) step->needs_line = reader->line;
    if (text_equal(key, "run") && value->type == YAML_SEQUENCE_NODE)
        return read_list(reader, value, key, NULL, &step->argv, err);
    if (text_equal(key, "run")) return read_word(reader, value, key, &step->shell, err);
    if (text_equal(key, "needs")) return read_list(reader, value, key, NULL, &step->needs, err);
    if (text_equal(key, "inputs")) return read_inputs(reader, value, step, err);
    if (text_equal(key, "outputs")) return read_list(reader, value, key, check_output, &step->outputs, err);
    if (text_equal(key, "network")) return read_list(reader, value, key, check_rule, &step->network, err);
    if (text_equal(key, "secrets")) return read_list(reader, value, key, check_secret, &step->secrets, err);
    if (text_equal(key, "image")) return read_image(reader, value, step, err);
    if (text_equal(key, "user")) return read_word(reader, value, key, &step->user, err);
    if (text_equal(key, "env")) return read_pairs(reader, value, "`env`", read_variable, &step->env, err);
    if (text_equal(key, "caches")) return read_pairs(reader, value, "`caches`", read_cache, &step->caches, err);
    const char *text = NULL;
    if (read_word(reader, value, key, &text, err) < 0) return -1;
    if (!text_equal(key, "ready")) return read_amount(key, text, step, err);
    return *(step->ready_path = text) == '/' ? 0 : refuse(err, "`ready` is a path, like /health");
}

static int check_step(const struct step_spec *step, struct err *err) {
    if (!step->shell[0] && (!step->argv.count || !step->argv.items[0][0]))
        return refuse(err, "%s has no `run`", step->name);
    if (step->is_release && !step->port)
        return refuse(err, "the release has no `port`; give the one that its app listens on");
    if (step->outputs.count > STEP_OUTPUTS_MAX || step->needs.count > PIPELINE_STEPS_MAX)
        return refuse(err, "a step has at most %d outputs, and needs at most %d steps", STEP_OUTPUTS_MAX,
                      PIPELINE_STEPS_MAX);
    for (size_t i = 0; i < step->outputs.count; i++)
        for (size_t k = 0; k < step->outputs.count; k++)
            if (i != k && (text_equal(step->outputs.items[i], ".") ||
                           tree_path_beneath(step->outputs.items[i], step->outputs.items[k])))
                return refuse(err, "the output %.100s holds %.100s; declare only the first", step->outputs.items[i],
                              step->outputs.items[k]);
    return 0;
}

static int read_any_step(struct reader *reader, const char *name, const yaml_node_t *value, bool is_release,
                         struct err *err) {
    struct pipeline *pipeline = reader->pipeline;
    struct step_spec *step = &pipeline->steps[pipeline->count++];
    *step = (struct step_spec){ keep(reader, name),   .user = "",
                                .shell = "",          .resources = BOTHY__V1__RESOURCES__INIT,
                                .line = reader->line, .is_release = is_release,
                                .ready_path = "" };
    if (read_pairs(reader, value, name, read_step_key, step, err) < 0) return -1;
    reader->line = step->line;
    return check_step(step, err);
}

/* ---- The whole ---- */

struct top {
    struct step_spec defaults;
    size_t step_count;
};

static int read_step(struct reader *reader, const char *name, const yaml_node_t *value, void *ctx, struct err *err) {
    if (name_check("a step's name", name, err) < 0) return -1;
    if (text_equal(name, RELEASE_STEP)) return refuse(err, "`release` goes beside `steps`, not beneath it");
    if (++((struct top *)ctx)->step_count > PIPELINE_STEPS_MAX)
        return refuse(err, "there are over %d steps", PIPELINE_STEPS_MAX);
    return read_any_step(reader, name, value, false, err);
}

static int read_top_key(struct reader *reader, const char *key, const yaml_node_t *value, void *ctx, struct err *err) {
    struct top *top = ctx;
    if (text_equal(key, "steps")) return read_pairs(reader, value, "`steps`", read_step, top, err);
    if (text_equal(key, RELEASE_STEP)) return read_any_step(reader, key, value, true, err);
    if (text_equal(key, "image") || text_equal(key, "env"))
        return read_step_key(reader, key, value, &top->defaults, err);
    if (!text_equal(key, "version"))
        return refuse(err, "there is no `%.80s` here; there are: version, image, env, steps, release", key);
    if (text_equal(yaml_scalar(value) ?: "", "1")) return 0;
    return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "this cluster reads only version 1");
}

static size_t find_step(const struct pipeline *pipeline, const char *name) {
    size_t index = 0;
    while (index < pipeline->count &&
           (pipeline->steps[index].is_release || !text_equal(pipeline->steps[index].name, name)))
        index++;
    return index;
}

/* The first of its needs that is not among the first so many steps, or NULL. */
static const char *unmet_need(const struct pipeline *pipeline, struct step_spec *step, size_t count) {
    for (size_t i = 0; i < step->needs.count; i++)
        if ((step->need_indexes[i] = find_step(pipeline, step->needs.items[i])) >= count) return step->needs.items[i];
    return NULL;
}

/* Keeps the file's order as far as it can. */
static int sort_steps(struct reader *reader, struct err *err) {
    struct pipeline *pipeline = reader->pipeline;
    struct step_spec *steps = pipeline->steps;
    for (size_t i = 0; i < pipeline->count; i++) {
        const char *unknown = unmet_need(pipeline, &steps[i], pipeline->count);
        reader->line = steps[i].needs_line;
        if (unknown) return refuse(err, "%s needs \"%.80s\", which is no step", steps[i].name, unknown);
    }
    for (size_t done = 0, next; done < pipeline->count; done++) {
        for (next = done; next < pipeline->count; next++)
            if (!unmet_need(pipeline, &steps[next], done) && (!steps[next].is_release || done + 1 == pipeline->count))
                break;
        if (next == pipeline->count) {
            /* Following unmet needs for that long ends within the circle. */
            struct step_spec *stuck = &steps[done + steps[done].is_release];
            for (size_t i = 0; i < pipeline->count; i++)
                stuck = &steps[find_step(pipeline, unmet_need(pipeline, stuck, done))];
            reader->line = stuck->needs_line;
            return refuse(err, "%s needs itself, by way of %s", stuck->name, unmet_need(pipeline, stuck, done));
        }
        struct step_spec moved = steps[next];
        memmove(&steps[done + 1], &steps[done], (next - done) * sizeof moved);
        steps[done] = moved;
    }
    return 0;
}

static void inherit(struct step_spec *step, const struct step_spec *defaults) {
    if (!step->image) step->image_line = defaults->image_line ?: step->line;
    step->image = step->image ?: defaults->image ?: "default";
    MAP_FOREACH(variable, &defaults->env)
        if (!map_get(&step->env, variable->key)) map_put(&step->env, variable->key, variable->value);
}

static int read_all(struct reader *reader, struct err *err) {
    struct top top = { 0 };
    int rc = yaml_document_get_root_node(&reader->document)
                 ? read_pairs(reader, visit(reader, 1), "the file", read_top_key, &top, err)
                 : 0;
    for (size_t i = 0; i < reader->pipeline->count; i++) inherit(&reader->pipeline->steps[i], &top.defaults);
    map_drop(&top.defaults.env);
    if (rc == 0 && !reader->pipeline->count) return refuse(err, "it has neither `steps` nor a `release`");
    return rc < 0 ? -1 : sort_steps(reader, err);
}

struct pipeline *pipeline_read(const char *name, struct slice text, struct err *err) {
    scoped(pipeline_free) struct pipeline *pipeline = mem_new(struct pipeline);
    struct reader reader = { .pipeline = pipeline, .line = 1 };
    int rc = yaml_read(name, text, &reader.document, err);
    if (rc == 0 && (rc = read_all(&reader, err)) < 0) err_prefix(err, "%s:%zu", name, reader.line);
    yaml_document_delete(&reader.document);
    return rc < 0 ? NULL : take_ptr(&pipeline);
}

void pipeline_free(struct pipeline **pipeline) {
    if (!*pipeline) return;
    for (struct step_spec *step = (*pipeline)->steps; step < (*pipeline)->steps + (*pipeline)->count; step++) {
        patterns_free(&step->inputs);
        map_drop(&step->env);
        map_drop(&step->caches);
    }
    pool_free(&(*pipeline)->pool);
    free(take_ptr(pipeline));
}
