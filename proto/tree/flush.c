#include "proto/tree/flush.h"

#include "common/base/fs.h"
#include "common/base/mem.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>

#define COPY_BYTES (256 * KIB)
#define STRIDE_BYTES_MAX (4 * MIB)

void flush_touch(struct flush *flush, int dir_fd) {
    if (!flush->policy.durable) return;
    struct stat status = { 0 };
    (void)fstat(dir_fd, &status);
    for (size_t i = 0; i < flush->system_count; i++)
        if (flush->systems[i].device == status.st_dev) return;
    /* syncfs takes no O_PATH descriptor, and one may write in a directory that one may not read. */
    int fd = flush->system_count < FLUSH_SYSTEMS_MAX ? openat(dir_fd, ".", O_RDONLY | O_CLOEXEC) : -1;
    flush->everything |= fd < 0;
    if (fd < 0) return;
    flush->systems[flush->system_count].device = status.st_dev;
    flush->systems[flush->system_count++].fd = fd;
}

/* Version 1 of cgroups does not slow a writer down: it kills one whose memory is all dirty pages, but waits for pages
 * that are on their way to the disk. This advice sends them, and unlike sync_file_range it passes through an overlay,
 * even a volatile one. It also drops those that have arrived, so that a transfer does not evict what programs use. */
static void start_writing(struct flush *flush, int fd) {
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    flush->unstarted_bytes = 0;
}

int flush_write(struct flush *flush, int fd, struct slice bytes) {
    if (fs_write_all(fd, bytes) < 0) return -1;
    if (!flush->policy.window_bytes) return 0;
    flush->unstarted_bytes += bytes.len;
    if (flush->unstarted_bytes >= MIN(flush->policy.window_bytes, STRIDE_BYTES_MAX)) start_writing(flush, fd);
    return 0;
}

/* The advice disturbs every CPU, so for many small files a commit now and then is cheaper, where there can be one. */
int flush_end_file(struct flush *flush, int fd) {
    flush->waiting_bytes += roundup(flush->unstarted_bytes, 4 * KIB);
    bool due = flush->unstarted_bytes > 0 && flush->waiting_bytes > flush->policy.window_bytes;
    flush->unstarted_bytes = 0;
    if (due && flush->policy.durable) return flush_commit(flush);
    if (due) start_writing(flush, fd);
    return 0;
}

int flush_copy(struct flush *flush, int from_fd, int to_fd, bool (*may_go_on)(void *ctx), void *ctx) {
    off_t size = lseek(from_fd, 0, SEEK_END);
    if (size < 0) return -1;
    scoped(drop_mem) uint8_t *room = mem_resize(NULL, MIN((size_t)size + 1, COPY_BYTES), 1);
    for (off_t at = 0, data_end = 0; at < size;) {
        if (at >= data_end) {
            at = lseek(from_fd, at, SEEK_DATA);
            if (at < 0 && errno == ENXIO) break;
            if (at < 0 || (data_end = lseek(from_fd, at, SEEK_HOLE)) < 0 || lseek(to_fd, at, SEEK_SET) < 0) return -1;
            data_end = MIN(data_end, size);
            if (at >= data_end) break;
        }
        if (may_go_on && !may_go_on(ctx)) return errno = ECANCELED, -1;
        ssize_t n = TEMP_FAILURE_RETRY(pread(from_fd, room, MIN((size_t)(data_end - at), COPY_BYTES), at));
        if (n == 0) size = at;
        if (n < 0 || flush_write(flush, to_fd, slice_of(room, (size_t)n)) < 0) return -1;
        at += n;
    }
    return ftruncate(to_fd, size) < 0 ? -1 : flush_end_file(flush, to_fd);
}

int flush_commit(struct flush *flush) {
    flush->waiting_bytes = 0;
    if (flush->everything) sync();
    for (size_t i = 0; i < flush->system_count; i++)
        if (syncfs(flush->systems[i].fd) < 0) return -1;
    return 0;
}

void flush_free(struct flush *flush) {
    while (flush->system_count > 0) drop_fd(&flush->systems[--flush->system_count].fd);
}
