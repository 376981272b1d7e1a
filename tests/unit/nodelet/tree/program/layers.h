/* Layers and disks in memory, each a file system that is mounted nowhere. Making them takes root. */
#pragma once

#include "nodelet/tree/program/flow.h"
#include "nodelet/tree/program/overlay/stack.h"
#include "tests/unit/unit.h"

/* From words, in order: "dir/", "opaque/!", "file=content", "-whiteout", "link>target". The caller closes it. */
int layer_of(const char *words);
/* "+added ~modified -deleted", from one disk to the other. */
void assert_diff(int before_fd, int after_fd, const struct stack *image, const char *expected);
struct sink sink_into(struct buf *out);
