/* CodeService. */
#include "tools/sdk/c/calls/request.h"

typedef Bothy__V1__CodeServiceRunResponse Event;
#define EVENT(name) BOTHY__V1__CODE_SERVICE_RUN_RESPONSE__EVENT_##name

static void describe_value(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__CodeValue *from = message;
    const Bothy__V1__Table *table = from->table ?: request_message(pool, &bothy__v1__table__descriptor);
    const char *const **rows = pool_alloc(pool, table->n_rows + 1, sizeof *rows);
    for (size_t i = 0; i < table->n_rows; i++)
        rows[i] = result_strings(pool, table->rows[i]->cells, table->rows[i]->n_cells);
    *(struct bothy_code_value *)item = (struct bothy_code_value){
        .last = from->last,
        .text = from->text,
        .html = from->html,
        .markdown = from->markdown,
        .latex = from->latex,
        .svg = from->svg,
        .json = from->json,
        .png = from->png.data,
        .jpeg = from->jpeg.data,
        .png_size = from->png.len,
        .jpeg_size = from->jpeg.len,
        .columns = result_strings(pool, table->columns, table->n_columns),
        .rows = rows,
        .row_count = table->row_count,
    };
}

static void describe_event(struct pool *pool, const void *message, const void *response, void *item) {
    static const struct result_type value_type = { sizeof(struct bothy_code_value), describe_value };
    const Event *from = message;
    *(struct bothy_code_event *)item =
        from->event_case == EVENT(VALUE)
            ? (struct bothy_code_event){ "", "", 0, result_member(pool, from->value, &value_type) }
            : (struct bothy_code_event){ from->event_case == EVENT(STDOUT) ? "stdout" : "stderr",
                                         result_bytes(pool, from->stdout), from->stdout.len };
}

struct run {
    bothy_code_fn *on_event;
    void *context;
    Event *failure, *end;
};

static int deliver(void *ctx, const void *message, struct err *err) {
    static const struct result_type event_type = { sizeof(struct bothy_code_event), describe_event };
    struct run *run = ctx;
    const Event *event = message;
    Event **kept = event->event_case == EVENT(ERROR)      ? &run->failure
                   : event->event_case == EVENT(FINISHED) ? &run->end
                                                          : NULL;
    if (kept && !*kept) *kept = message_clone(event);
    bool is_shown =
        event->event_case == EVENT(STDOUT) || event->event_case == EVENT(STDERR) || event->event_case == EVENT(VALUE);
    if (!is_shown || !run->on_event) return 0;
    const struct bothy_code_event *shown = result_part(event, &event_type);
    return result_handed(shown, run->on_event(run->context, shown), err);
}

const struct bothy_code_result *bothy_code_run(struct bothy *client, const char *workspace, const char *code,
                                               const struct bothy_code_options *given, bothy_code_fn *on_event,
                                               void *context, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_code_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__CodeServiceRunRequest *request = request_of(&pool, METHOD_CODE_RUN, workspace, code, options.context);
    if (request_set_word(request, "language", options.language, &err) < 0 ||
        request_set_pairs(&pool, request, "env", options.env, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    request->timeout = request_duration(&pool, options.timeout_ms);
    struct run run = { on_event, context };
    int rc = client_stream(client, METHOD_CODE_RUN, request, deliver, &run, error);
    scoped(drop_message) Event *failure = run.failure, *end = run.end;
    if (rc < 0) return NULL;
    if (!end)
        return client_refuse(client, &(struct err){ ERR_MALFORMED, "the cluster did not say how the code ended" },
                             error);
    const Bothy__V1__CodeError *why =
        failure ? failure->error : request_message(&pool, &bothy__v1__code_error__descriptor);
    Bothy__V1__CodeError *kept = message_clone(why);
    struct bothy_code_result *result = result_new(sizeof *result, kept);
    *result = (struct bothy_code_result){ kept->name, kept->message, kept->traceback, end->finished->run_count,
                                          end->finished->timed_out };
    return result;
}

static void describe_context(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__CodeContext *from = message;
    *(struct bothy_context *)item =
        (struct bothy_context){ from->name, result_word(pool, &bothy__v1__language__descriptor, (int)from->language),
                                from->cwd, from->run_count, from->busy };
}

static const struct result_type context_type = { sizeof(struct bothy_context), describe_context };

const struct bothy_context *bothy_code_create(struct bothy *client, const char *workspace, const char *name,
                                              const struct bothy_context_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_context_options options;
    struct err err;
    Bothy__V1__CodeServiceCreateRequest *request = request_of(&pool, METHOD_CODE_CREATE, workspace, name);
    if (options_read(&options, given, &err) < 0 || request_set_word(request, "language", options.language, &err) < 0)
        return client_refuse(client, &err, error);
    request->cwd = request_text(&pool, options.cwd);
    request->replace = options.replace;
    return client_get(client, METHOD_CODE_CREATE, request, &context_type, error);
}

const struct bothy_context_list *bothy_code_list(struct bothy *client, const char *workspace,
                                                 struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return result_list(client_ask(client, METHOD_CODE_LIST, request_of(&pool, METHOD_CODE_LIST, workspace), error),
                       &context_type);
}

int bothy_code_interrupt(struct bothy *client, const char *workspace, const char *name, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return client_tell(client, METHOD_CODE_INTERRUPT, request_of(&pool, METHOD_CODE_INTERRUPT, workspace, name), error);
}

int bothy_code_delete(struct bothy *client, const char *workspace, const char *name, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return client_tell(client, METHOD_CODE_DELETE, request_of(&pool, METHOD_CODE_DELETE, workspace, name), error);
}
