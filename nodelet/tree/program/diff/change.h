/* What has happened to one path. */
#pragma once

#include "nodelet/tree/program/overlay/stack.h"
#include "nodelet/tree/program/overlay/trail.h"

/* Appends a packed SnapshotServiceDiffResponse that holds the change, or nothing if there is none. Such messages, one
 * after another, read as one. A side is NULL where the path is missing. */
int change_describe(const struct trail *trail, const struct stack_entry *before, const struct stack_entry *after,
                    bool text, struct buf *out, struct err *err);
