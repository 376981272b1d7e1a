/* Flush: gets what a transfer writes to the disk, early enough that it never fills a container's memory with pages that
 * cannot be reclaimed, and with one commit for many files.
 * Owns: a descriptor for each file system that was touched. A zeroed struct does nothing at all.
 * Functions return -1 with errno set. */
#pragma once

#include "common/base/buf.h"

#include <sys/types.h>

#define FLUSH_SYSTEMS_MAX 32 /* Past it, a commit is of every file system. */

struct flush_policy {
    bool durable;          /* Otherwise nothing is committed. */
    uint64_t window_bytes; /* How much may lie in memory unwritten. 0 leaves that to the kernel. */
};

struct flush {
    struct flush_policy policy;
    uint64_t unstarted_bytes; /* Of the file being written. */
    uint64_t waiting_bytes;   /* Of all files, since the last commit. */
    struct {
        dev_t device;
        int fd;
    } systems[FLUSH_SYSTEMS_MAX];
    size_t system_count;
    bool everything;
};

/* Before changing something in that directory, whose descriptor may be O_PATH. */
void flush_touch(struct flush *flush, int dir_fd);
int flush_write(struct flush *flush, int fd, struct slice bytes);
/* After the last write to a file. */
int flush_end_file(struct flush *flush, int fd);
/* Copies the content of an open regular file into an empty one, and leaves its holes as holes. `may_go_on` may be NULL;
 * if it says no, the copy fails with ECANCELED. */
int flush_copy(struct flush *flush, int from_fd, int to_fd, bool (*may_go_on)(void *ctx), void *ctx);
/* Returns once all that was changed would outlast a power cut. */
int flush_commit(struct flush *flush);
void flush_free(struct flush *flush); /* Fits scoped(). */
