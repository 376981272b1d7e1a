/* Compares a verification's artifacts with those of the build that it repeats, file by file. */
#include "common/base/text.h"
#include "scheduler/worker/pipeline/task.h"

#define DIFFERENCES_MAX 100

typedef Bothy__V1__Difference Difference;

struct comparison {
    struct job *job;
    const char *step;
    size_t count; /* Of all, listed or not. */
};

const Step *verify_find_step(const Build *origin, const char *name) {
    for (size_t i = 0; origin && i < origin->n_steps; i++)
        if (text_equal(origin->steps[i]->name, name)) return origin->steps[i];
    return NULL;
}

static void note(struct comparison *comparison, const char *path, const char *reason) {
    Build *build = &comparison->job->build;
    scoped(drop_mem) char *text = text_from_os(path);
    Difference difference = BOTHY__V1__DIFFERENCE__INIT;
    difference.step = (char *)comparison->step;
    difference.path = text;
    difference.reason = (char *)reason;
    if (comparison->count++ < DIFFERENCES_MAX)
        build->differences[build->n_differences++] = job_keep(comparison->job, message_clone(&difference));
}

static void compare_files(struct comparison *comparison, const struct map *before, const struct map *now) {
    MAP_FOREACH(each, now) {
        const struct entry *old = map_get(before, each->key), *fresh = each->value;
        if (!old)
            note(comparison, each->key, "ADDED");
        else if (old->type != fresh->type || !text_equal(old->content.digest, fresh->content.digest) ||
                 !text_equal(old->link_target, fresh->link_target))
            note(comparison, each->key, "CONTENT");
        else if (entry_plain_mode(old) != entry_plain_mode(fresh))
            note(comparison, each->key, "MODE");
    }
    MAP_FOREACH(each, before)
        if (!map_get(now, each->key)) note(comparison, each->key, "REMOVED");
}

static int compare_step(struct comparison *comparison, const struct task_of_step *task, struct err *err) {
    const Step *origin = verify_find_step(comparison->job->order->origin, task->spec->name);
    if (!origin) return err_set(err, ERR_BUILD_NOT_FOUND, 0, "the build that it verifies has gone");
    bool is_same = origin->n_artifacts == task->step.n_artifacts;
    for (size_t i = 0; is_same && i < origin->n_artifacts; i++)
        is_same = message_equal(origin->artifacts[i], task->step.artifacts[i]);
    scoped(map_drop) struct map before = { 0 };
    for (size_t i = 0; !is_same && i < origin->n_artifacts; i++)
        if (artifact_fetch(comparison->job, origin->artifacts[i], &before, err) < 0) return -1;
    comparison->step = task->spec->name;
    if (!is_same) compare_files(comparison, &before, &task->files);
    return 0;
}

int verify_compare(struct run *run, struct err *err) {
    struct comparison comparison = { run->job };
    Build *build = &run->job->build;
    build->differences = stash_keep(run->job->stash, mem_alloc(DIFFERENCES_MAX, sizeof *build->differences));
    for (size_t i = 0; i < run->count; i++)
        if (compare_step(&comparison, &run->tasks[i], err) < 0) return -1;
    if (!comparison.count) return 0;
    return err_set(err, ERR_NOT_REPRODUCIBLE, 0,
                   "%zu file%s came out otherwise, and the first is %.200s of the step %s", comparison.count,
                   comparison.count == 1 ? "" : "s", build->differences[0]->path, build->differences[0]->step);
}
