#include "edge/directory/saver.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"

#define SAVE_DELAY_MS 250
#define RETRY_DELAY_MS 10000
/* However often it is hurried, encoding takes no more than one part in this many of the loop's time. */
#define ENCODING_SHARE 10
#define FILE_BYTES_MAX GIB

struct saver {
    struct loop *loop;
    char *path;
    saver_encode_fn *encode;
    loop_fn *saved;
    void *ctx;
    struct timer *timer;
    bool stale, urgent, writing;
    uint64_t rest_until_us;
    /* The pool thread has these while `writing`. */
    struct buf bytes;
    struct err failure;
};

static void prepare(struct saver *saver) {
    uint64_t start_us = clock_monotonic_us();
    saver->stale = saver->urgent = false;
    saver->writing = true;
    saver->encode(saver->ctx, &saver->bytes);
    saver->rest_until_us = start_us + (clock_monotonic_us() - start_us) * ENCODING_SHARE;
}

static uint64_t delay_ms(const struct saver *saver) {
    uint64_t now_us = clock_monotonic_us();
    if (!saver->urgent) return SAVE_DELAY_MS;
    return saver->rest_until_us > now_us ? (saver->rest_until_us - now_us) / 1000 : 0;
}

static void write_file(void *ctx) {
    struct saver *saver = ctx;
    if (fs_replace(AT_FDCWD, saver->path, buf_slice(&saver->bytes), 0600, &saver->failure) == 0)
        saver->failure.reason = ERR_NONE;
}

static void on_written(void *ctx) {
    struct saver *saver = ctx;
    saver->writing = false;
    buf_free(&saver->bytes);
    if (saver->failure.reason) {
        log_warn("%s", saver->failure.text);
        saver->stale = true;
    } else {
        saver->saved(saver->ctx);
    }
    if (saver->stale) timer_start(saver->timer, saver->failure.reason ? RETRY_DELAY_MS : delay_ms(saver));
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
    if (!saver->writing) timer_start(saver->timer, delay_ms(saver));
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
