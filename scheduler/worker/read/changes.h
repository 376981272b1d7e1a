/* Sorts a diff's changes against a task's scope as they come, counting all and keeping what fits. Pure. */
#pragma once

#include "bothy/v1/task.pb-c.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "proto/tree/scope.h"

/* Of each side of the scope. */
#define CHANGES_LISTED_MAX 1000
#define CHANGES_LIST_BYTES_MAX (384 * KIB)
#define CHANGES_PATCH_BYTES_MAX (256 * KIB) /* For one file. */
#define CHANGES_PATCHES_BYTES_MAX (3 * MIB)
#define REPORT_PATHS_MAX 100

typedef Bothy__V1__FileChange FileChange;

/* Set the scope, and leave the rest zeroed. */
struct changes {
    const struct task_scope *scope;
    uint64_t added_count, modified_count, deleted_count, ignored_count;
    uint64_t service_count; /* Of those that are ignored. */
    struct side {
        uint64_t count;
        struct map listed; /* By path: FileChange. */
        size_t listed_bytes;
    } sides[PLACING_IGNORED];
    size_t patch_bytes;
    FileChange *directory; /* It counts only if nothing beneath it follows. */
};

void changes_add(struct changes *changes, const FileChange *change); /* In a diff's order. */
void changes_end(struct changes *changes);
/* Whether one that is listed may have a patch; and the same change again, with that. */
bool change_may_have_patch(const FileChange *change);
void changes_add_patch(struct changes *changes, const FileChange *change);

/* With its counts and paths, for message_free. */
Bothy__V1__TaskReport *changes_report(const struct changes *changes);
void changes_pack(const struct changes *changes, struct buf *out); /* Appends a TaskServiceGetDiffResponse. */
void changes_clear(struct changes *changes);                       /* It keeps its scope. Fits scoped(). */
