/* A set of files is a struct map from paths to entries, which it borrows from a stash. A path is the kernel's bytes,
 * clean and relative, and each of its parents is in the set as a directory. The root is not. Free it with map_drop. */
#pragma once

#include "common/base/map.h"
#include "proto/tree/pattern.h"
#include "proto/tree/tar.h"
#include "scheduler/worker/read/stash.h"

struct entry {
    Bothy__V1__FileType type; /* REGULAR, DIRECTORY or SYMLINK. */
    uint32_t mode;
    int64_t time_s;
    const char *link_target;
    struct content content;
};

extern const struct entry files_directory;

/* It replaces what is there, unless both are directories. A parent that is no directory fails. */
int files_put(struct map *files, const char *path, const struct entry *entry, struct err *err);
void files_remove(struct map *files, const char *path); /* With all beneath it. "" is everything. */
/* Puts what lies beneath `from` beneath `to`. Either may be "". */
int files_graft(struct map *out, const char *to, const struct map *files, const char *from, struct err *err);
/* Those that the patterns cover, or those that they do not. */
int files_select(struct map *out, const struct map *files, const struct patterns *patterns, bool covered,
                 struct err *err);
/* Follows links as if the set were the root. NULL if that leads nowhere. *ret_path may be NULL, or is for free(). */
const struct entry *files_resolve(const struct map *files, const char *path, char **ret_path);
/* All of a small file. ERR_FILE_NOT_FOUND if it is none. */
int files_read(const struct map *files, const char *path, size_t bytes_max, struct buf *out, struct err *err);

/* The mode that git would keep: 755 or 644. A plain set has those, and TAR_TIME_S for every time. */
uint32_t entry_plain_mode(const struct entry *entry);
void files_hash(const struct map *files, bool is_plain, struct hasher *hasher);     /* Times never count. */
int files_write_tar(const struct map *files, struct spool *spool, struct err *err); /* It is plain. */

/* Adds files to a set as they come. Start with { files, { stash } }. */
struct filler {
    struct map *files;
    struct spool spool;
    struct entry *open; /* A file whose content is still coming. */
};
/* Refuses a path that leads outside the set. Then come any spool_write, and filler_end. */
int filler_begin(struct filler *filler, const char *path, struct entry entry, struct err *err);
int filler_link(struct filler *filler, const char *path, const char *earlier_path, struct err *err);
void filler_end(struct filler *filler);
/* One message of a tree, whose paths are put beneath `prefix`. */
int filler_add(struct filler *filler, const char *prefix, const Bothy__V1__File *file, struct err *err);
void filler_close(struct filler *filler); /* Fits scoped(). */
