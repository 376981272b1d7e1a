/* Building a Dockerfile. Only the stages that the target needs are built, one after another. */
#include "common/base/text.h"
#include "scheduler/worker/image/stage.h"
#include "scheduler/worker/work.h"
#include <strings.h>

#define USUAL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define STAGES_MAX 64
#define PORT_RANGE_MAX 256

static int build_stage(struct stage *stage, struct err *err);

/* ---- Where a stage starts ---- */

static void start_from(struct stage *stage, const Manifest *manifest) {
    stage->base_digest = manifest->base_digest;
    for (; stage->layer_count < manifest->n_layers && stage->layer_count < IMAGE_LAYERS_MAX; stage->layer_count++)
        stage->layers[stage->layer_count] = manifest->layers[stage->layer_count];
    stage->config = draft_config_of(&stage->bakery->pool, manifest->config);
    if (!stage_variable(stage, "PATH")) texts_add(&stage->bakery->pool, &stage->config.env, USUAL_PATH);
}

static int start_from_image(struct stage *stage, const char *name, const char *platform, struct err *err) {
    static const Bothy__V1__ImageConfig blank = { .user = "root", .workdir = "/" };
    struct image image = { .manifest = &(Manifest){ .base_digest = "", .config = (Bothy__V1__ImageConfig *)&blank } };
    if (!text_equal(name, "scratch") && image_obtain(stage->bakery->job, name, platform, &image, err) < 0) return -1;
    start_from(stage, image.manifest);
    return 0;
}

/* Among the first so many. */
static struct stage *find_stage(const struct bakery *bakery, const char *name, size_t count) {
    for (struct stage *stage = bakery->stages; stage < bakery->stages + count; stage++)
        if (stage->from->words.count > 1 && strcasecmp(stage->from->words.items[1], name) == 0) return stage;
    return NULL;
}

static int begin_stage(struct stage *stage, struct err *err) {
    struct bakery *bakery = stage->bakery;
    struct stage outside = { bakery, .args = bakery->args };
    const char *name = stage_expand(&outside, stage->from->words.items[0], err),
               *platform = name ? stage_expand(&outside, stage->from->platform, err) : NULL;
    if (!platform) return -1;
    struct stage *earlier = find_stage(bakery, name, (size_t)(stage - bakery->stages));
    if (!earlier) return start_from_image(stage, name, platform, err);
    if (build_stage(earlier, err) < 0) return -1;
    Manifest manifest = stage_manifest(earlier);
    start_from(stage, &manifest);
    MAP_FOREACH(arg, &earlier->args) map_put(&stage->args, arg->key, arg->value);
    return 0;
}

/* ---- Instructions ---- */

static int copy(struct stage *stage, const struct instruction *instruction, struct err *err) {
    struct bakery *bakery = stage->bakery;
    const char *name = stage_expand(stage, instruction->from, err);
    if (!name || !*name) return name ? stage_copy(stage, instruction, NULL, err) : -1;
    size_t own = (size_t)(stage - bakery->stages);
    uint64_t number;
    bool is_number = text_parse_u64(name, &number);
    struct stage *from = is_number && number < own ? &bakery->stages[number] : find_stage(bakery, name, own);
    if (from) return build_stage(from, err) < 0 ? -1 : stage_copy(stage, instruction, from, err);
    if (is_number || find_stage(bakery, name, bakery->stage_count))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.80s is no earlier stage", name);
    struct stage image = { bakery };
    int rc = start_from_image(&image, name, "", err) < 0 ? -1 : stage_copy(stage, instruction, &image, err);
    draft_config_free(&image.config);
    return rc;
}

static struct texts command_of(struct stage *stage, const struct instruction *instruction) {
    if (instruction->is_list) return instruction->words;
    struct pool *pool = &stage->bakery->pool;
    struct texts argv = { 0 }, shell = stage->config.shell;
    shell.count ? texts_add_all(pool, &argv, shell.items, shell.count)
                : texts_add_all(pool, &argv, (char *[]){ "/bin/sh", "-c" }, 2);
    texts_add(pool, &argv, instruction->words.items[0]);
    return argv;
}

static void set_variable(struct stage *stage, const char *name, const char *value) {
    struct pool *pool = &stage->bakery->pool;
    struct texts *env = &stage->config.env;
    char *setting = pool_keep(pool, mem_printf("%s=%s", name, value));
    size_t at = env->count;
    while (at > 0 && strncmp(env->items[at - 1], setting, strlen(name) + 1) != 0) at--;
    at ? (void)(env->items[at - 1] = setting) : texts_add(pool, env, setting);
}

/* `fallback` is NULL if it has none. */
static void set_arg(struct stage *stage, const char *name, const char *fallback) {
    const Bothy__Internal__V1__BuildPlan *plan = stage->bakery->job->order->plan;
    const char *value = message_pairs_get(MESSAGE_PAIRS(plan->args), plan->n_args, name) ?: fallback ?: map_get(&stage->bakery->args, name);
    if (value) map_put(&stage->args, name, (void *)value);
}

/* ENV and LABEL see the variables as they were before the instruction. */
static int set_pairs(struct stage *stage, const struct instruction *instruction, struct err *err) {
    size_t count = instruction->words.count;
    scoped(drop_mem) char **words = mem_alloc(count, sizeof *words);
    for (size_t i = 0; i < count; i++) {
        const char *word = instruction->words.items[i];
        if (word && !(words[i] = stage_expand(stage, word, err))) return -1;
        if (i % 2 == 0 && (!words[i] || !words[i][0] || (instruction->verb != VERB_LABEL && strchr(words[i], '='))))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.80s cannot be a name", word ?: "");
        if (i % 2 && instruction->verb == VERB_ARG) set_arg(stage, words[i - 1], words[i]);
    }
    for (size_t i = 0; i + 1 < count; i += 2) {
        if (instruction->verb == VERB_ENV) set_variable(stage, words[i], words[i + 1]);
        if (instruction->verb == VERB_LABEL) map_put(&stage->config.labels, words[i], words[i + 1]);
    }
    return stage->config.labels.count <= MESSAGE_MAP_ENTRIES_MAX
               ? 0
               : err_set(err, ERR_TOO_BIG, 0, "there are too many labels");
}

static int expose_one(struct stage *stage, const char *word, struct err *err) {
    char *end;
    unsigned long first = strtoul(word, &end, 10), last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
    const char *protocol = !*end || strcasecmp(end, "/tcp") == 0 ? "tcp" : strcasecmp(end, "/udp") == 0 ? "udp" : NULL;
    if (!protocol || !first || first > last || last > UINT16_MAX ||
        last - first + stage->config.ports.count >= PORT_RANGE_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.80s\" is not a port like 8080 or 53/udp, or makes over %d",
                       word, PORT_RANGE_MAX);
    for (; first <= last; first++) {
        scoped(drop_mem) char *port = mem_printf("%lu/%s", first, protocol);
        map_put(&stage->config.ports, port, "");
    }
    return 0;
}

static int expose(struct stage *stage, const struct instruction *instruction, struct err *err) {
    for (size_t i = 0; i < instruction->words.count; i++) {
        char *rest = stage_expand(stage, instruction->words.items[i], err);
        if (!rest) return -1;
        for (const char *word; (word = strsep(&rest, " "));)
            if (*word && expose_one(stage, word, err) < 0) return -1;
    }
    return 0;
}

static int carry_out(struct stage *stage, const struct instruction *instruction, struct err *err) {
    struct draft_config *config = &stage->config;
    const char *word;
    switch (instruction->verb) {
    case VERB_FROM: return begin_stage(stage, err);
    case VERB_RUN: return stage_run(stage, instruction, command_of(stage, instruction), err);
    case VERB_COPY:
    case VERB_ADD: return copy(stage, instruction, err);
    case VERB_ENV:
    case VERB_ARG:
    case VERB_LABEL: return set_pairs(stage, instruction, err);
    case VERB_EXPOSE: return expose(stage, instruction, err);
    case VERB_WORKDIR:
        return (word = stage_expand(stage, instruction->words.items[0], err))
                   ? stage_enter(stage, instruction, word, err)
                   : -1;
    case VERB_USER:
        if (!(word = stage_expand(stage, instruction->words.items[0], err))) return -1;
        config->user = *word ? word : "root";
        break;
    case VERB_CMD:
        config->cmd = command_of(stage, instruction);
        stage->has_own_cmd = true;
        break;
    case VERB_ENTRYPOINT:
        config->entrypoint = command_of(stage, instruction);
        if (!stage->has_own_cmd) config->cmd = (struct texts){ 0 };
        break;
    case VERB_SHELL: config->shell = instruction->words; break;
    }
    return 0;
}

/* From that instruction up to the next FROM. */
static int carry_out_all(struct stage *stage, const struct instruction *first, struct err *err) {
    struct bakery *bakery = stage->bakery;
    const struct instruction *end = bakery->file->instructions + bakery->file->count;
    for (const struct instruction *at = first; at < end && (at == stage->from || at->verb != VERB_FROM); at++) {
        if (carry_out(stage, at, err) == 0) continue;
        if (!bakery->is_blamed) err_prefix(err, "%s:%zu", bakery->name, at->line);
        bakery->is_blamed = true;
        return -1;
    }
    return 0;
}

static int build_stage(struct stage *stage, struct err *err) {
    if (stage->is_built) return 0;
    stage->is_built = true;
    return carry_out_all(stage, stage->from, err);
}

/* ---- The whole ---- */

static int read_context(struct bakery *bakery, const struct map *files, struct err *err) {
    scoped(patterns_free) struct patterns ignored = { 0 };
    scoped(buf_free) struct buf text = { 0 };
    scoped(drop_mem) char *own = mem_printf("%s.dockerignore", bakery->name);
    const char *name = files_resolve(files, own, NULL) ? own : ".dockerignore";
    if (files_read(files, name, PATTERN_FILE_BYTES_MAX, &text, err) < 0 && err->reason != ERR_FILE_NOT_FOUND) return -1;
    return patterns_read(&ignored, name, buf_slice(&text), err) < 0
               ? -1
               : files_select(&bakery->context, files, &ignored, false, err);
}

static int read_first_args(struct bakery *bakery, struct err *err) {
    struct stage outside = { bakery };
    const char *platform = oci_own_platform();
    static const char *const sides[] = { "BUILD", "TARGET" };
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        map_put(&outside.args, pool_keep(&bakery->pool, mem_printf("%sPLATFORM", sides[i])), (void *)platform);
        map_put(&outside.args, pool_keep(&bakery->pool, mem_printf("%sOS", sides[i])), "linux");
        map_put(&outside.args, pool_keep(&bakery->pool, mem_printf("%sARCH", sides[i])), strchr(platform, '/') + 1);
    }
    int rc = carry_out_all(&outside, bakery->file->instructions, err);
    bakery->args = outside.args;
    return rc;
}

static int bake(struct bakery *bakery, const struct map *files, struct err *err) {
    struct job *job = bakery->job;
    const char *target_name = job->order->plan->target;
    for (const struct instruction *at = bakery->file->instructions;
         at < bakery->file->instructions + bakery->file->count; at++) {
        if (at->verb != VERB_FROM) continue;
        if (bakery->stage_count == STAGES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "%s:%zu: there are over %d stages", bakery->name, at->line, STAGES_MAX);
        bakery->stages[bakery->stage_count++] = (struct stage){ bakery, at };
    }
    struct stage *target = target_name[0] ? find_stage(bakery, target_name, bakery->stage_count)
                                          : &bakery->stages[bakery->stage_count - 1];
    if (!target) return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s has no stage \"%.80s\"", bakery->name, target_name);
    if (read_context(bakery, files, err) < 0 || read_first_args(bakery, err) < 0 || build_stage(target, err) < 0)
        return -1;
    Manifest manifest = stage_manifest(target);
    struct image image;
    if (image_publish(job, &manifest, (struct naming){ job->build.image }, &image, err) < 0) return -1;
    image_set_result(job, &image);
    return 0;
}

int work_dockerfile(struct job *job, const struct map *files, const char *name, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    scoped(dockerfile_free) struct dockerfile *file = files_read(files, name, DOCKERFILE_BYTES_MAX, &text, err) < 0
                                                          ? NULL
                                                          : dockerfile_read(name, buf_slice(&text), err);
    if (!file) return -1;
    scoped(drop_mem) struct stage *stages = mem_alloc(STAGES_MAX, sizeof *stages);
    struct bakery bakery = { job, .file = file, .name = name, .stages = stages };
    int rc = bake(&bakery, files, err);
    for (size_t i = 0; i < bakery.stage_count; i++) {
        draft_config_free(&stages[i].config);
        map_drop(&stages[i].args);
    }
    map_drop(&bakery.args);
    map_drop(&bakery.context);
    pool_free(&bakery.pool);
    return rc;
}
