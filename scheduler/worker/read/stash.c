#include "scheduler/worker/read/stash.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "tools/sdk/c/core/result.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/statvfs.h>

/* Of the worker's file system, which other programs may share. */
#define RESERVE_BYTES GIB
#define RESERVE_LOOK_BYTES (16 * MIB)

struct stash {
    const char *dir;
    uint64_t space_bytes;
    _Atomic uint64_t used_bytes, memory_bytes;
    pthread_mutex_t lock;
    struct pool pool;
    struct buf fds;
};

struct stash *stash_new(const char *dir, uint64_t space_bytes) {
    struct stash *stash = mem_new(struct stash);
    *stash = (struct stash){ dir, space_bytes, .lock = PTHREAD_MUTEX_INITIALIZER };
    return stash;
}

void stash_free(struct stash *stash) {
    for (size_t i = 0; i < stash->fds.len / sizeof(int); i++) drop_fd(&((int *)stash->fds.ptr)[i]);
    buf_free(&stash->fds);
    pool_free(&stash->pool);
    free(stash);
}

void *stash_keep(struct stash *stash, void *memory) {
    (void)pthread_mutex_lock(&stash->lock);
    pool_keep(&stash->pool, memory);
    (void)pthread_mutex_unlock(&stash->lock);
    return memory;
}

int stash_charge(struct stash *stash, size_t memory_bytes, struct err *err) {
    if ((stash->memory_bytes += memory_bytes) <= STASH_MEMORY_BYTES_MAX) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "the build has too many files; leave some out, or pack them into an archive");
}

int content_read(const struct content *content, uint64_t from, size_t len, struct buf *out, struct err *err) {
    for (len = MIN(len, content->size_bytes - from); len;) {
        ssize_t got = pread(content->fd, buf_reserve(out, len), len, (off_t)(content->offset + from));
        if (got <= 0) return err_set(err, ERR_INTERNAL, got ? errno : EIO, "the worker cannot read its own disk");
        out->len += (size_t)got;
        from += (uint64_t)got;
        len -= (size_t)got;
    }
    return 0;
}

int content_read_all(const struct content *content, const char *name, size_t bytes_max, struct buf *out,
                     struct err *err) {
    if (content->size_bytes <= bytes_max) return content_read(content, 0, bytes_max, out, err);
    return err_set(err, ERR_TOO_BIG, 0, "%.200s is over %s; make it shorter", name, text_size(bytes_max).text);
}

static int take_room(struct stash *stash, size_t len, struct err *err) {
    uint64_t used_bytes = stash->used_bytes += len;
    struct statvfs status;
    if (used_bytes > stash->space_bytes)
        return err_set(err, ERR_TOO_BIG, 0, "the build's files come to over %s; leave some out, or ask the operator",
                       text_size(stash->space_bytes).text);
    if (used_bytes % RESERVE_LOOK_BYTES >= len || statvfs(stash->dir, &status) < 0 ||
        status.f_bavail * status.f_frsize >= RESERVE_BYTES)
        return 0;
    return err_set(err, ERR_NO_CAPACITY, 0, "the worker's disk is full; retry later, or ask the operator");
}

/* NFS and older overlays lack O_TMPFILE. */
static int open_nameless(const char *dir) {
    int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP) return fd;
    scoped(drop_mem) char *path = mem_printf("%s/spool-XXXXXX", dir);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) (void)unlink(path);
    return fd;
}

int spool_write(struct spool *spool, struct slice bytes, struct err *err) {
    if (!spool->is_open && (spool->next.fd = open_nameless(spool->stash->dir)) < 0)
        return err_set(err, ERR_INTERNAL, errno, "the worker cannot make a file in its state_dir");
    spool->is_open = true;
    spool->next.size_bytes += bytes.len;
    if (take_room(spool->stash, bytes.len, err) < 0) return -1;
    hasher_add(&spool->hasher, bytes);
    if (fs_write_all(spool->next.fd, bytes) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "the worker cannot write to its disk");
}

struct content spool_finish(struct spool *spool) {
    struct content done = spool->next;
    text_copy(done.digest, hasher_finish(&spool->hasher).text);
    spool->next = (struct content){ done.fd, done.offset + done.size_bytes };
    return done;
}

void spool_close(struct spool *spool) {
    struct stash *stash = spool->stash;
    (void)pthread_mutex_lock(&stash->lock);
    if (spool->is_open) buf_append(&stash->fds, slice_of(&spool->next.fd, sizeof(int)));
    (void)pthread_mutex_unlock(&stash->lock);
    hasher_free(&spool->hasher);
    *spool = (struct spool){ stash };
}

void spool_discard(struct spool *spool) {
    spool->stash->used_bytes -= spool->next.offset + spool->next.size_bytes;
    if (spool->is_open) drop_fd(&spool->next.fd);
    spool->is_open = false;
    spool_close(spool);
}
