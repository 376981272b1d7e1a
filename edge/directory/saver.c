#include "edge/directory/saver.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"

#include <errno.h>
#include <sys/param.h>

#define SAVE_DELAY_MS 250
#define RETRY_DELAY_MS 10000
#define APPENDED_BYTES_MIN (64 * KIB)
#define FILE_BYTES_MAX GIB

struct saver {
    struct loop *loop;
    char *path;
    saver_encode_fn *encode;
    loop_fn *saved;
    void *ctx;
    struct timer *timer;
    bool stale, urgent, writing;
    size_t room_bytes; /* For appending. With none, the next write is of the whole. */
    /* The pool thread has these while `writing`. */
    bool whole;
    struct buf bytes;
    struct err failure;
};

static void prepare(struct saver *saver) {
    saver->stale = saver->urgent = false;
    saver->writing = true;
    saver->whole = saver->room_bytes == 0;
    saver->encode(saver->ctx, saver->whole, &saver->bytes);
    size_t len = saver->bytes.len;
    saver->room_bytes = saver->whole ? MAX(len, APPENDED_BYTES_MIN) : saver->room_bytes - MIN(len, saver->room_bytes);
}

static int append(const struct saver *saver, struct err *err) {
    scoped(drop_fd) int fd = open(saver->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd >= 0 && fs_write_all(fd, buf_slice(&saver->bytes)) == 0 && fdatasync(fd) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot add to %s", saver->path);
}

static void write_file(void *ctx) {
    struct saver *saver = ctx;
    struct err *err = &saver->failure;
    if ((saver->whole ? fs_replace(AT_FDCWD, saver->path, buf_slice(&saver->bytes), 0600, err) : append(saver, err)) ==
        0)
        err->reason = ERR_NONE;
}

static void on_written(void *ctx) {
    struct saver *saver = ctx;
    saver->writing = false;
    buf_free(&saver->bytes);
    if (saver->failure.reason) {
        log_warn("%s", saver->failure.text);
        saver->stale = saver->urgent = true;
        saver->room_bytes = 0; /* What followed a broken end would not be read. */
    } else {
        saver->saved(saver->ctx);
    }
    bool must_wait = saver->failure.reason && saver->whole;
    if (saver->stale) timer_start(saver->timer, must_wait ? RETRY_DELAY_MS : saver->urgent ? 0 : SAVE_DELAY_MS);
}

static void on_due(void *ctx) {
    struct saver *saver = ctx;
    prepare(saver);
    loop_work(saver->loop, write_file, on_written, saver);
}

void saver_mark(struct saver *saver) {
    if (!saver->stale && !saver->writing) timer_start(saver->timer, SAVE_DELAY_MS);
    saver->stale = true;
}

void saver_hurry(struct saver *saver) {
    saver->stale = saver->urgent = true;
    if (!saver->writing) timer_start(saver->timer, 0);
}

void saver_start_over(struct saver *saver) {
    saver->room_bytes = 0;
    saver_mark(saver);
}

int saver_load(const struct saver *saver, struct buf *out, struct err *err) {
    return fs_read(AT_FDCWD, saver->path, FILE_BYTES_MAX, out, err);
}

struct saver *saver_new(struct loop *loop, const char *dir, const char *name, saver_encode_fn *encode, loop_fn *saved,
                        void *ctx, struct err *err) {
    if (fs_make_dirs(AT_FDCWD, dir, 0700, err) < 0) return NULL;
    struct saver *saver = mem_new(struct saver);
    *saver = (struct saver){
        .loop = loop, .path = mem_printf("%s/%s", dir, name), .encode = encode, .saved = saved, .ctx = ctx
    };
    saver->timer = timer_new(loop, on_due, saver);
    return saver;
}

void saver_free(struct saver *saver) {
    while (saver->writing) loop_turn(saver->loop);
    if (saver->stale) {
        prepare(saver);
        write_file(saver);
        on_written(saver);
    }
    timer_free(saver->timer);
    free(saver->path);
    free(saver);
}
