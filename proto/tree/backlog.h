/* For the tree writer: finished drafts that are to replace other files, and wait for one commit of them all.
 * A rename can reach the disk before the content does, so without that a power cut would lose both the old file and the
 * new; and an fsync for each would make a large tree crawl.
 * Owns: the drafts, their paths, and a descriptor for each. A zeroed backlog is empty and ready. */
#pragma once

#include "common/base/mem.h"
#include "proto/tree/draft.h"
#include "proto/tree/flush.h"

#define BACKLOG_FILES_MAX 512
#define BACKLOG_BYTES_MAX (16 * MIB) /* Both versions take room on the disk meanwhile. */

struct backlog {
    struct backlog_entry {
        struct draft draft;
        char *path;
    } entries[BACKLOG_FILES_MAX];
    size_t count;
    uint64_t content_bytes;
};

/* Takes the draft. Returns -1 with errno set, 1 if the backlog must now be cleared, or 0. */
int backlog_add(struct backlog *backlog, struct draft *draft, const char *path, uint64_t content_bytes);
/* The newest draft for that path, or NULL. */
const struct draft *backlog_find(const struct backlog *backlog, const char *path);
/* Commits, gives each draft its name in turn, and empties the backlog. At the first failure it discards the rest, and
 * returns -1 with errno set and that draft's path, which the caller frees. */
int backlog_clear(struct backlog *backlog, struct flush *flush, char **ret_path);
