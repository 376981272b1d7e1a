/* A stage of a Dockerfile, as far as it has been built. For this folder only. */
#pragma once

#include "scheduler/worker/container.h"
#include "scheduler/worker/image/image.h"
#include "scheduler/worker/read/dockerfile.h"
#include "scheduler/worker/read/oci.h"

struct bakery {
    struct job *job;
    struct pool pool;
    const struct dockerfile *file;
    const char *name;
    struct map context;
    struct map args; /* Those before the first FROM. */
    size_t stage_count;
    struct stage *stages;
    bool is_blamed; /* The error has its line. */
};

struct stage {
    struct bakery *bakery;
    const struct instruction *from;
    bool is_built, has_own_cmd;
    const char *base_digest;
    size_t layer_count;
    Layer *layers[IMAGE_LAYERS_MAX];
    struct draft_config config;
    struct map args;
};

/* stage.c */

/* With its variables put in. NULL on failure. */
char *stage_expand(struct stage *stage, const char *word, struct err *err);
const char *stage_variable(const struct stage *stage, const char *name); /* Of its ENV, or NULL. */
Manifest stage_manifest(struct stage *stage);
void stage_hash(struct stage *stage, struct hasher *hasher);            /* Its files, and nothing of its config. */
const char *stage_open_workspace(struct stage *stage, struct err *err); /* Returns its id, or NULL. */

/* An instruction that makes a layer. */
struct change {
    const struct instruction *instruction;
    struct hasher inputs; /* All that it depends on beside the stage's files. */
    /* Makes it, in a workspace of the stage. */
    int (*make)(void *ctx, const char *workspace, size_t step_index, Step *step, struct err *err);
    void *ctx;
};
void change_depend(struct change *change, const char *text);
int stage_change(struct stage *stage, struct change *change, struct err *err);
int stage_run(struct stage *stage, const struct instruction *instruction, struct texts argv, struct err *err);
int stage_enter(struct stage *stage, const struct instruction *instruction, const char *directory, struct err *err);

/* copy.c. `from` is NULL for the context. */
int stage_copy(struct stage *stage, const struct instruction *instruction, struct stage *from, struct err *err);
