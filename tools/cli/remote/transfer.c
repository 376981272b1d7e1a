#include "tools/cli/remote/transfer.h"

#include "common/base/clock.h"

#define REDRAW_MS 100
#define SLOW_MS 1000
#define CLEAR_TO_END "\033[K"

/* There is one stderr. */
static struct {
    uint64_t begun_ms, drawn_ms;
} progress;

/* NULL for the standard descriptor. */
static const char *local_path(const struct args *args, const char *name) {
    const char *path = args_value(args, name, "-");
    return text_equal(path, "-") ? NULL : path;
}

struct bothy_source transfer_source(const struct args *args) {
    return (struct bothy_source){ sizeof(struct bothy_source), local_path(args, "input"), true, STDIN_FILENO };
}

struct bothy_sink transfer_sink(const struct args *args) {
    return (struct bothy_sink){ sizeof(struct bothy_sink), local_path(args, "output"), true, STDOUT_FILENO };
}

int transfer_archive_in(struct session *session, const struct args *args, struct bothy_source *ret_source) {
    *ret_source = transfer_source(args);
    if (!ret_source->path && isatty(STDIN_FILENO))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "stdin is a terminal; name the archive with --input FILE");
    transfer_begin(session);
    return 0;
}

int transfer_archive_out(struct session *session, const struct args *args, struct bothy_sink *ret_sink) {
    *ret_sink = transfer_sink(args);
    if (!ret_sink->path && (session->json || isatty(STDOUT_FILENO)))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "stdout is %s; name the archive with --output FILE",
                       session->json ? "for JSON" : "a terminal");
    transfer_begin(session);
    return 0;
}

char *transfer_progress_text(uint64_t done_bytes, uint64_t total_bytes, uint64_t elapsed_ms) {
    scoped(buf_free) struct buf text = { 0 };
    buf_printf(&text, "%s", text_size(done_bytes).text);
    /* A file may have grown since it was measured. */
    if (total_bytes && done_bytes <= total_bytes)
        buf_printf(&text, " of %s (%d%%)", text_size(total_bytes).text,
                   (int)(100 * (double)done_bytes / (double)total_bytes));
    if (elapsed_ms >= REDRAW_MS) buf_printf(&text, ", %s/s", text_size(done_bytes * 1000 / elapsed_ms).text);
    return mem_strdup(buf_cstr(&text));
}

static void draw(void *context, uint64_t done_bytes, uint64_t total_bytes) {
    uint64_t now_ms = clock_monotonic_ms();
    if (progress.drawn_ms && now_ms - progress.drawn_ms < REDRAW_MS) return;
    progress.drawn_ms = now_ms;
    scoped(drop_mem) char *text = transfer_progress_text(done_bytes, total_bytes, now_ms - progress.begun_ms);
    (void)fprintf(stderr, "\r%s" CLEAR_TO_END, text);
}

static void draw_if_slow(void *context, uint64_t done_bytes, uint64_t total_bytes) {
    progress.begun_ms = progress.begun_ms ?: clock_monotonic_ms();
    if (done_bytes == total_bytes)
        transfer_clear();
    else if (clock_monotonic_ms() - progress.begun_ms >= SLOW_MS)
        draw(context, done_bytes, total_bytes);
}

static void show_with(struct session *session, bothy_progress_fn *show) {
    if (isatty(STDERR_FILENO) && !session->json) bothy_set_progress(session->client, show, NULL);
}

void transfer_begin(struct session *session) {
    progress.begun_ms = clock_monotonic_ms();
    show_with(session, draw);
}

void transfer_begin_around_command(struct session *session) { show_with(session, draw_if_slow); }

void transfer_clear(void) {
    if (progress.drawn_ms) (void)fputs("\r" CLEAR_TO_END, stderr);
    progress.begun_ms = progress.drawn_ms = 0;
}

int transfer_end(struct session *session, const void *result, void (*print)(const void *result)) {
    transfer_clear();
    return session_show(session, result, print);
}
