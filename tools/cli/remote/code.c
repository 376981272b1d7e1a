/* `bothy code`. */
#include "common/base/fs.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#include <fcntl.h>
#include <stdio.h>

#define CODE_BYTES_MAX (1000 * KIB)
#define EXIT_TIMED_OUT 124

/* clang-format off */
#define LANGUAGE_OPTION { "language", "python|javascript", "its language (default python)", 'l' }
/* clang-format on */
#define A_CONTEXT .words = "NAME [CONTEXT]", .words_min = 1, .words_max = 2, .audience = FOR_A_TENANT

struct showing {
    struct session *session;
    const char *directory;
    unsigned picture_count;
    struct err failure;
};

static int save_picture(struct showing *showing, const struct bothy_code_value *value) {
    if (!showing->directory) return output_note("bothy: that is a picture; --pictures DIR saves them"), 0;
    scoped(drop_mem) char *path =
        mem_printf("%s/%u.%s", showing->directory, ++showing->picture_count, value->png_size ? "png" : "jpg");
    struct slice bytes =
        value->png_size ? slice_of(value->png, value->png_size) : slice_of(value->jpeg, value->jpeg_size);
    if (fs_make_dirs(AT_FDCWD, showing->directory, 0777, &showing->failure) < 0 ||
        fs_replace(AT_FDCWD, path, bytes, 0644, &showing->failure) < 0)
        return -1;
    return output_note("bothy: saved %s", path), 0;
}

static int show(void *ctx, const struct bothy_code_event *event) {
    struct showing *showing = ctx;
    const struct bothy_code_value *value = event->value;
    if (showing->session->json) {
        output_json(result_json(event));
    } else if (value) {
        output_text(value->text, strlen(value->text));
        output_text("\n", 1);
    } else {
        (void)fwrite(event->output, 1, event->output_size, text_equal(event->stream, "stdout") ? stdout : stderr);
    }
    return session_flush(showing->session)
               ?: value && value->png_size + value->jpeg_size ? save_picture(showing, value)
                                                              : 0;
}

static int run(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **env = args_values(args, "env");
    scoped(buf_free) struct buf code = { 0 };
    struct bothy_code_options options = { sizeof options, args_value(args, "context", NULL),
                                          args_value(args, "language", NULL), env };
    const char *file = args_value(args, "file", NULL);
    if (file && args->word_count > 1)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "give CODE or --file, not both");
    if (args->word_count > 1) buf_append(&code, slice_str(args->words[1]));
    if (duration_from_args(args, "timeout", &options.timeout_ms, session->err) < 0 ||
        (args->word_count == 1 && fs_read(AT_FDCWD, file ?: "/dev/stdin", CODE_BYTES_MAX, &code, session->err) < 0))
        return -1;
    if (strlen(buf_cstr(&code)) != code.len || !text_is_utf8(buf_slice(&code)))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "the code is not text in UTF-8; save it as that");
    struct showing showing = { session, args_value(args, "pictures", NULL) };
    const struct bothy_code_result *result =
        ASK(session, bothy_code_run, args->words[0], buf_cstr(&code), &options, show, &showing);
    if (showing.failure.reason) *session->err = showing.failure;
    if (!result) return -1;
    if (!result->error_name[0]) return 0;
    if (args->json) output_json(json_pack("{so}", "error", result_json(result)));
    if (!args->json && result->traceback[0]) (void)fprintf(stderr, "%s\n", result->traceback);
    if (!args->json && !strstr(result->traceback, result->error_message))
        output_note("bothy: %s", result->error_message);
    return result->timed_out ? EXIT_TIMED_OUT : 1;
}

const struct command code_run_command = {
    .name = "code run",
    .words = "NAME [CODE]",
    .summary = "run Python or JavaScript in a context that keeps its variables",
    .details =
        "  bothy code run dev 'x = 6'\n"
        "  bothy code run dev 'x * 7'\n\n"
        "Without CODE it reads stdin. Prints what the code prints, and its last value. Exits with 1 if the code\n"
        "fails, and 124 at its timeout. Ctrl-C interrupts the code, and the variables stay.\n",
    OPTIONS(LANGUAGE_OPTION, { "context", "CONTEXT", "run it there (default the language's own)", 'c' },
            { "file", "FILE", "read the code from there", 'f' }, { "timeout", "TIME", "then interrupt it", 0 },
            { "pictures", "DIR", "save its pictures there, as 1.png and so on", 0 }, ENV_OPTION),
    .words_min = 1,
    .words_max = 2,
    .call = run,
    .audience = FOR_A_TENANT,
};

static void print_name(const void *context) { output_line("%s", ((const struct bothy_context *)context)->name); }

static int create(struct session *session, const struct args *args) {
    struct bothy_context_options options = { sizeof options, args_value(args, "language", NULL),
                                             args_value(args, "cwd", NULL), args_flag(args, "replace") };
    return session_show(session, ASK(session, bothy_code_create, args->words[0], args->words[1], &options), print_name);
}

const struct command code_create_command = {
    .name = "code create",
    .summary = "make another context, or start one afresh, and print its name",
    OPTIONS(LANGUAGE_OPTION, { "cwd", "DIR", "where it starts (default /workspace)", 0 },
            { "replace", NULL, "if the name is taken, kill that one and lose its variables", 0 }),
    A_CONTEXT,
    .call = create,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_context *context = item;
    table_add(table, "%s", context->name);
    table_add(table, "%s", context->language);
    table_add(table, "%s", context->busy ? "busy" : "idle");
    table_add(table, "%u", context->run_count);
    table_add(table, "%s", context->cwd);
}

static int list(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_code_list, args->words[0]), "CONTEXT LANGUAGE STATE RUNS DIRECTORY",
                        add_row);
}

const struct command code_ls_command = { .name = "code ls",
                                         .summary = "list a workspace's contexts",
                                         ONE_WORD("NAME"),
                                         .call = list,
                                         .audience = FOR_A_TENANT };

static int interrupt(struct session *session, const struct args *args) {
    return session_done(session,
                        bothy_code_interrupt(session->client, args->words[0], args->words[1], &session->error));
}

const struct command code_interrupt_command = { .name = "code interrupt",
                                                .summary = "interrupt what a context is running; its variables stay",
                                                A_CONTEXT,
                                                .call = interrupt };

static int remove_one(struct session *session, const struct args *args) {
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_done(session, bothy_code_delete(session->client, args->words[0], args->words[1], &session->error));
}

const struct command code_rm_command = {
    .name = "code rm", .summary = "kill a context (default python)", A_CONTEXT, .call = remove_one
};
