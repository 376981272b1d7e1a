/* `bothy api`. */
#include "common/base/fs.h"
#include "proto/json.h"
#include "proto/wire/method.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define INPUT_BYTES_MAX (256 * MIB)

/* Each object of the input, as text. The caller frees the array, and `text` holds them. */
static const char **split_requests(struct slice input, struct buf *text, struct err *err) {
    size_t count = 0, at = text_mark_len(input);
    for (;; count++) {
        while (at < input.len && input.ptr[at] && strchr(" \t\r\n", input.ptr[at])) at++;
        if (at == input.len) break;
        json_error_t error;
        json_auto_t *value =
            json_loadb((const char *)input.ptr + at, input.len - at, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
        if (!value)
            return err_set(err, ERR_MALFORMED, 0, "request %zu is not JSON: %s, in its line %d", count + 1, error.text,
                           error.line),
                   NULL;
        buf_append(text, slice_of(input.ptr + at, (size_t)error.position));
        buf_append(text, slice_of("", 1));
        at += (size_t)error.position;
    }
    const char **requests = mem_alloc(count + 1, sizeof *requests);
    for (size_t i = 0; i < count; i++) requests[i] = i ? strchr(requests[i - 1], '\0') + 1 : (const char *)text->ptr;
    return requests;
}

static int read_input(const char *word, struct buf *out, struct err *err) {
    const char *path = text_equal(word, "-") ? "/dev/stdin" : text_after(word, "@");
    if (path) return fs_read(AT_FDCWD, path, INPUT_BYTES_MAX, out, err);
    buf_append(out, slice_str(word));
    return 0;
}

static int print_response(void *session, const char *response) {
    puts(response);
    return session_flush(session);
}

static int list_methods(const struct session *session) {
    static const char *const shapes[] = {
        [SHAPE_UNARY] = "-", [SHAPE_CLIENT_STREAM] = "in", [SHAPE_SERVER_STREAM] = "out", [SHAPE_BOTH_STREAM] = "both"
    };
    struct table table = session_table(session, "METHOD STREAMS FIELDS");
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        const struct method *method = method_get(id);
        if (method->scope == SCOPE_NONE) continue;
        scoped(buf_free) struct buf fields = { 0 };
        for (unsigned i = 0; i < method_request(method)->n_fields; i++)
            buf_printf(&fields, "%s%s", i ? "," : "", method_request(method)->fields[i].name);
        table_add(&table, "%s", method_name(method).text);
        table_add(&table, "%s", shapes[method->shape]);
        table_add(&table, "%s", buf_cstr(&fields));
    }
    table_print(&table);
    return 0;
}

static int api(struct session *session, const struct args *args) {
    if (!args->words[0]) return list_methods(session);
    scoped(buf_free) struct buf input = { 0 }, text = { 0 };
    if (refuse_empty_words(args, session->err) < 0 || read_input(args->words[1] ?: "{}", &input, session->err) < 0)
        return -1;
    scoped(drop_mem) const char **requests = split_requests(buf_slice(&input), &text, session->err);
    if (!requests) return -1;
    if (args_flag(args, "idempotency-key"))
        bothy_set_idempotency_key(session->client, args_value(args, "idempotency-key", NULL));
    return session_check(session, bothy_stream_json(session->client, args->words[0], requests, print_response, session,
                                                    &session->error));
}

const struct command api_command = {
    .name = "api",
    .words = "[METHOD [JSON]]",
    .summary = "call any method of the API, in JSON",
    .details =
        "  bothy api WorkspaceService/Get '{\"workspace\": \"dev\"}'\n\n"
        "Prints one line for each response. JSON may be @FILE, or - for stdin; for a method that streams in, it is\n"
        "one request after another. With no METHOD, it lists them.\n",
    OPTIONS({ "idempotency-key", "KEY", "repeating the call with this key does not repeat its effect", 0 }),
    .words_max = 2,
    .call = api,
    .audience = FOR_ANY_TENANT,
};
