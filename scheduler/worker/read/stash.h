/* A stash holds one build's files on the worker: their contents in files that have no name, and what describes them in
 * memory. So nothing that a tenant names is ever a path here. It bounds both, and frees them together. Threads: any. */
#pragma once

#include "common/base/mem.h"
#include "common/digest/digest.h"
#include "proto/tree/entry.h"

#define STASH_MEMORY_BYTES_MAX (256 * MIB)

struct stash;
struct stash *stash_new(const char *dir, uint64_t space_bytes); /* Borrows `dir`. */
void stash_free(struct stash *stash);
void *stash_keep(struct stash *stash, void *memory); /* Takes what free() releases, and returns it. */
int stash_charge(struct stash *stash, size_t memory_bytes, struct err *err);

/* Bytes in a stash. */
struct content {
    int fd;
    uint64_t offset, size_bytes;
    char digest[sizeof "sha256:" + 64];
};

/* Appends up to so many bytes, from that far into it. */
int content_read(const struct content *content, uint64_t from, size_t len, struct buf *out, struct err *err);
/* All of a small one. `name` is for the error. */
int content_read_all(const struct content *content, const char *name, size_t bytes_max, struct buf *out,
                     struct err *err);

/* Writes one content after another into one file. Start with { stash }. For one thread. */
struct spool {
    struct stash *stash;
    bool is_open;
    struct content next; /* As far as it has come. */
    struct hasher hasher;
};
int spool_write(struct spool *spool, struct slice bytes, struct err *err);
struct content spool_finish(struct spool *spool);
/* Each fits scoped(). After the first its contents last as long as the stash; the second gives their room back. */
void spool_close(struct spool *spool);
void spool_discard(struct spool *spool);
