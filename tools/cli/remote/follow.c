#include "tools/cli/remote/follow.h"

#include "proto/wire/job.h"
#include "tools/cli/remote/transfer.h"

#include <sys/param.h>

#define LINE_BYTES_MAX 8192

/* ---- The source ---- */

const char *local_source(const struct args *args) {
    const char *word = args->words[0] ?: ".";
    return args_flag(args, "workspace") || strstr(word, "://") || text_after(word, "git@") ? NULL : word;
}

int source_from_args(struct session *session, const struct args *args, const char *dockerfile,
                     struct bothy_build_source *source) {
    const char *local = local_source(args);
    *source = (struct bothy_build_source){ sizeof *source,
                                           NULL,
                                           local ? NULL : args->words[0],
                                           args_value(args, "ref", NULL),
                                           args_value(args, "git-secret", NULL),
                                           args_value(args, "workspace", NULL),
                                           args_value(args, "snapshot", NULL),
                                           args_value(args, "dir", NULL) };
    if (refuse_empty_words(args, session->err) < 0) return -1;
    if (!local) return 0;
    if (source->git_ref || source->git_secret || source->snapshot)
        return err_set(
            session->err, ERR_INVALID_ARGUMENT, 0,
            "a directory is sent as it is; --ref and --git-secret are for a URL, and --snapshot for --workspace");
    scoped(drop_mem) char *directory =
        source->directory ? mem_printf("%s/%s", local, source->directory) : mem_strdup(local);
    transfer_begin(session);
    const struct bothy_blob *blob = ASK(session, bothy_blob_pack, directory, dockerfile);
    transfer_clear();
    source->directory = NULL;
    source->blob_digest = blob ? blob->digest : NULL;
    return blob ? 0 : -1;
}

/* ---- Logs ---- */

const char *step_state(const struct bothy_step *step) { return step->cached ? "cached" : step->state; }

struct short_text took_text(int64_t start_us, int64_t end_us) {
    if (!start_us || end_us < start_us) return (struct short_text){ "-" };
    uint64_t ms = (uint64_t)(end_us - start_us) / 1000;
    return duration_text(ms < 1000 ? MAX(ms, 1) : ms - ms % 1000);
}

struct shown_step {
    char *name;
    struct buf line; /* As far as it has come. */
    bool has_ended;
};

struct follower {
    struct session *session;
    FILE *stream;
    const char *only_step;
    struct shown_step steps[BUILD_STEPS_MAX];
};

/* A step's bytes may be anything, and a terminal must not obey them. */
static void print_line(const struct follower *follower, struct shown_step *step, size_t len) {
    size_t shown = len;
    while (shown && strchr("\r\n", step->line.ptr[shown - 1])) shown--;
    scoped(drop_mem) char *text = mem_copy(step->line.ptr, shown);
    scoped(buf_free) struct buf spaced = { 0 };
    for (size_t i = 0; i < shown; i++)
        buf_append(&spaced, text[i] == '\t' ? slice_str("    ") : text[i] ? slice_of(&text[i], 1) : slice_str("?"));
    (follower->stream == stdout ? output_line : output_note)("%s | %s", step->name ?: "?", buf_cstr(&spaced));
    buf_consume(&step->line, len);
}

static void take_log(struct follower *follower, const struct bothy_build_news *news) {
    struct shown_step *step = &follower->steps[news->step_index];
    if (follower->only_step) {
        if (text_equal(step->name ?: "", follower->only_step)) output_text(news->data, news->size);
        return;
    }
    buf_append(&step->line, slice_of(news->data, news->size));
    for (const uint8_t *end;
         step->line.len && ((end = memchr(step->line.ptr, '\n', step->line.len)) || step->line.len >= LINE_BYTES_MAX);)
        print_line(follower, step, end ? (size_t)(end + 1 - step->line.ptr) : LINE_BYTES_MAX);
}

static void take_build(struct follower *follower, const struct bothy_build *build) {
    for (size_t i = 0; i < BUILD_STEPS_MAX && build->steps[i]; i++) {
        const struct bothy_step *step = build->steps[i];
        struct shown_step *shown = &follower->steps[i];
        free(shown->name);
        shown->name = mem_strdup(step->name);
        if (follower->stream == stdout || !step->end_time_us || shown->has_ended) continue;
        shown->has_ended = true;
        if (shown->line.len) print_line(follower, shown, shown->line.len);
        if (step->cached)
            output_note("%s: cached", step->name);
        else
            output_note("%s: %s after %s", step->name, step->state,
                        took_text(step->start_time_us, step->end_time_us).text);
    }
}

static int take_news(void *context, const struct bothy_build_news *news) {
    struct follower *follower = context;
    if (follower->session->json && follower->stream == stdout) return session_item(follower->session, news, NULL);
    if (news->build)
        take_build(follower, news->build);
    else if (news->step_index < BUILD_STEPS_MAX)
        take_log(follower, news);
    return session_flush(follower->session);
}

const struct bothy_build *follow_logs(struct session *session, const char *id, FILE *stream, const char *only_step,
                                      bool until_now) {
    struct follower follower = { session, stream, only_step };
    const struct bothy_build *build =
        ASK(session, bothy_build_watch, id, BOTHY_OPTIONS(bothy_build_watch_options, .until_now = until_now),
            stream ? take_news : NULL, &follower);
    for (struct shown_step *step = follower.steps; step < follower.steps + BUILD_STEPS_MAX; step++) {
        if (step->line.len) print_line(&follower, step, step->line.len);
        buf_free(&step->line);
        free(step->name);
    }
    return build;
}

/* ---- To its end ---- */

int build_status(const struct bothy_build *build) {
    return build->end_time_us && !text_equal(build->state, "succeeded") ? EXIT_BUILD_FAILED : 0;
}

const struct bothy_build *follow_build(struct session *session, const struct args *args,
                                       const struct bothy_build *begun) {
    if (!begun || args_flag(args, "no-wait")) return begun;
    const struct bothy_build *build =
        follow_logs(session, begun->id, session->json || args_flag(args, "quiet") ? NULL : stderr, NULL, false);
    if (session->json) return build;
    if (!build)
        output_note("bothy: the build goes on; `bothy build cancel %s` ends it", begun->id);
    else if (build_status(build))
        output_note("bothy: build %s %s: %s", build->id,
                    text_equal(build->state, "canceled") ? "was cancelled" : "failed", build->state_message);
    return build;
}

static void print_id(const void *build) { output_line("%s", ((const struct bothy_build *)build)->id); }

int follow_and_show(struct session *session, const struct args *args, const struct bothy_build *begun,
                    void (*print)(const void *build)) {
    const struct bothy_build *build = follow_build(session, args, begun);
    if (!build) return -1;
    return session_show(session, build, print && build->end_time_us ? (build_status(build) ? NULL : print) : print_id)
               ?: build_status(build);
}
