/* A sleeping container's cgroups: the freezer, and giving memory back. `group` is as in tree_path. */
#pragma once

#include "nodelet/container/cgroup/tree.h"

int dormancy_freeze(const struct tree *tree, const char *group, bool frozen, struct err *err);

enum dormancy { DORMANCY_THAWED, DORMANCY_FREEZING, DORMANCY_FROZEN };
enum dormancy dormancy_read(const struct tree *tree, const char *group); /* Thawed if it cannot be read. */

/* Blocks for one short slice of the work, and lets the group swap only for that long. */
int dormancy_reclaim(const struct tree *tree, const char *group, uint64_t limit_bytes, struct err *err);
/* What is in swap and not also in memory; 0 where the kernel does not count it. */
uint64_t dormancy_swapped_bytes(const struct tree *tree, const char *group);
/* As group_settings has it. Pages that are in swap stay there until they are used. */
void dormancy_forbid_swap(const struct tree *tree, const char *group);
