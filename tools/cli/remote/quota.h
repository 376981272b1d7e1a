/* A tenant's quota, as people type it and read it. */
#pragma once

#include "common/base/text.h"
#include "tools/cli/frame/command.h"

#include <bothy.h>

/* clang-format off */
#define QUOTA_OPTIONS \
    { "workspaces", "N", "how many workspaces it may have", 0 }, \
    { "sandboxes", "N", "how many sandboxes it may run at once", 0 }, \
    { "cpu", "CORES", "their CPU limits, added up", 0 }, \
    { "memory", "SIZE", "their memory limits, added up", 0 }, \
    { "disk", "SIZE", "their disk limits, added up", 0 }, \
    { "creates-per-second", "N", "how fast it may make workspaces and sandboxes", 0 }, \
    { "requests-per-second", "N", "how fast it may call each edge", 0 }
/* clang-format on */

/* Changes the parts of *quota that have an option, and returns how many; or -1. */
int quota_from_args(const struct args *args, struct bothy_quota *quota, struct err *err);
void quota_print(const struct bothy_tenant *tenant); /* A table of what is used and what is allowed. */

struct short_text count_text(uint64_t count);
/* "3/10", or only "3" where there is no limit. */
struct short_text share_text(struct short_text (*show)(uint64_t), uint64_t used, uint64_t limit);
