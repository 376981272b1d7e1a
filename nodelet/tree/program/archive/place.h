/* Puts an archive's entries on a disk. It makes only what a container's root could have made there, and never replaces
 * what it has made. */
#pragma once

#include "nodelet/tree/program/archive/format.h"
#include "nodelet/tree/program/archive/nest.h"

#include <archive_entry.h>

struct place {
    struct nest *nest;
    /* Writes the entry's bytes to the new file, whose path is for errors. */
    int (*fill)(void *ctx, int fd, const char *path, struct err *err);
    void *ctx;
    bool bare;     /* As in struct tree_job. */
    bool replaces; /* But then a file does replace an earlier one. */
};

/* `path` and `kind` are from format_entry_path. */
int place_entry(const struct place *place, struct archive_entry *entry, const char *path, enum format_kind kind,
                struct err *err);
