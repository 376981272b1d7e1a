/* Reads bothy.yaml, which docs/builds.md describes. An error starts with "NAME:LINE: ". Pure. */
#pragma once

#include "bothy/v1/build.pb-c.h"
#include "common/base/map.h"
#include "proto/tree/pattern.h"
#include "scheduler/worker/read/texts.h"

#define PIPELINE_BYTES_MAX (64 * KIB)
#define PIPELINE_STEPS_MAX 64
#define STEP_OUTPUTS_MAX 32
#define STEP_COMMAND_BYTES_MAX (16 * KIB)
#define RELEASE_STEP "release"

struct step_spec {
    const char *name, *image, *user;
    const char *shell; /* Or else: */
    struct texts argv;
    struct texts needs, outputs, network, secrets;
    size_t need_indexes[PIPELINE_STEPS_MAX]; /* Each is less than its own. */
    struct patterns inputs;
    struct map env, caches; /* Of text. */
    Bothy__V1__Resources resources;
    uint64_t timeout_ms;
    size_t line, needs_line, inputs_line, image_line;

    /* The last step may be the release, whose command is not run: its one output is all that it sees. */
    bool is_release;
    uint32_t port;
    const char *ready_path;
};

struct pipeline {
    struct pool pool;
    size_t count;
    struct step_spec steps[PIPELINE_STEPS_MAX + 1]; /* Each after those that it needs. */
};

struct pipeline *pipeline_read(const char *name, struct slice text, struct err *err);
void pipeline_free(struct pipeline **pipeline); /* Fits scoped(). */
