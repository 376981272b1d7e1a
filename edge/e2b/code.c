/* The interpreter, on CodeService. A context's id is its name. */
#include "edge/e2b/ask.h"

typedef Bothy__V1__CodeServiceRunResponse Event;
#define EVENT(name) BOTHY__V1__CODE_SERVICE_RUN_RESPONSE__EVENT_##name

/* The SDK shows the sentence of a 404, and of nothing else. */
static const char *read_language(struct ask *ask) {
    const char *given = text_in(ask->body, "language");
    if (!given[0]) return "LANGUAGE_UNSPECIFIED";
    if (text_equal(given, "python")) return "LANGUAGE_PYTHON";
    if (text_equal(given, "javascript") || text_equal(given, "js")) return "LANGUAGE_JAVASCRIPT";
    return REFUSE(ask, NOT_FOUND, "bothy has no interpreter for %.40s; use python or javascript, or run a command",
                  given),
           NULL;
}

/* ---- Running ---- */

static json_t *text_or_none(const char *text) { return text[0] ? json_string(text) : NULL; }
static json_t *picture_or_none(ProtobufCBinaryData bytes) {
    return bytes.len ? base64_json(slice_of_bytes(bytes)) : NULL;
}

static json_t *describe_value(const Bothy__V1__CodeValue *value) {
    return json_pack("{ss sb ss so* so* so* so* so* so* so*}", "type", "result", "is_main_result", value->last, "text",
                     value->text, "html", text_or_none(value->html), "markdown", text_or_none(value->markdown), "svg",
                     text_or_none(value->svg), "latex", text_or_none(value->latex), "png", picture_or_none(value->png),
                     "jpeg", picture_or_none(value->jpeg), value->table ? "data" : "json",
                     value->json[0] ? json_parse_bounded(slice_str(value->json), &(struct err){ 0 }) : NULL);
}

static json_t *describe_event(const Event *event) {
    switch (event->event_case) {
    case EVENT(STDOUT):
    case EVENT(STDERR):
        return json_pack("{ss ss%}", "type", event->event_case == EVENT(STDOUT) ? "stdout" : "stderr", "text",
                         event->stdout.data, event->stdout.len);
    case EVENT(VALUE): return describe_value(event->value);
    case EVENT(ERROR):
        return json_pack("{ss ss ss ss}", "type", "error", "name", event->error->name, "value", event->error->message,
                         "traceback", event->error->traceback);
    case EVENT(FINISHED):
        return json_pack("{ss sI}", "type", "number_of_executions", "execution_count",
                         (json_int_t)event->finished->run_count);
    default: return NULL;
    }
}

/* In ASCII, since the SDK spoils a character that lies across two chunks. Takes the line. */
static int send_line(struct errand *errand, json_t *given, struct err *err) {
    json_auto_t *line = given;
    scoped(drop_mem) char *text = line ? json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    scoped(drop_mem) char *whole = text ? mem_printf("%s\n", text) : NULL;
    return whole ? errand_write(errand, slice_str(whole), err) : 0;
}

static int pass_event(void *errand, const void *event, struct err *err) {
    errand_begin(errand, "application/x-ndjson");
    errand_keep_alive(errand, slice_str("{\"type\":\"keepalive\"}\n"));
    return send_line(errand, describe_event(event), err);
}

static int execute(struct ask *ask) {
    const char *language = read_language(ask);
    if (!language) return -1;
    json_t *request = json_pack("{ss sO ss ss so}", "workspace", ask->sandbox, "code",
                                json_object_get(ask->body, "code"), "context", text_in(ask->body, "context_id"),
                                "language", language, "env", daemon_env(ask, json_object_get(ask->body, "env_vars")));
    return errand_call(ask->errand, METHOD_CODE_RUN, request, pass_event, ask->errand, ask->err);
}

/* ---- Contexts ---- */

static json_t *describe(const Bothy__V1__CodeContext *context) {
    return json_pack("{ss ss ss}", "id", context->name, "language",
                     context->language == BOTHY__V1__LANGUAGE__LANGUAGE_JAVASCRIPT ? "javascript" : "python", "cwd",
                     context->cwd);
}

static int create(struct ask *ask) {
    const char *language = read_language(ask);
    scoped(drop_message) Bothy__V1__CodeServiceCreateResponse *made =
        language ? ASK(ask, CODE_CREATE, "{ss ss ss}", "workspace", ask->sandbox, "language", language, "cwd",
                       text_in(ask->body, "cwd"))
                 : NULL;
    if (made && !made->context) return REFUSE(ask, INTERNAL, "the context was not described");
    return made ? ask_reply(ask, 200, describe(made->context)) : -1;
}

static int list(struct ask *ask) {
    scoped(drop_message) Bothy__V1__CodeServiceListResponse *listed =
        ASK(ask, CODE_LIST, "{ss}", "workspace", ask->sandbox);
    json_t *all = listed ? json_array() : NULL;
    for (size_t i = 0; listed && i < listed->n_contexts; i++) json_array_append_new(all, describe(listed->contexts[i]));
    return all ? ask_reply(ask, 200, all) : -1;
}

static int restart(struct ask *ask) {
    const char *name = ask->words[0];
    scoped(drop_message) Bothy__V1__CodeServiceListResponse *listed =
        ASK(ask, CODE_LIST, "{ss}", "workspace", ask->sandbox);
    if (!listed) return -1;
    for (size_t i = 0; i < listed->n_contexts; i++)
        if (text_equal(listed->contexts[i]->name, name))
            return TELL(ask, CODE_CREATE, "{ss ss sb}", "workspace", ask->sandbox, "name", name, "replace", true) < 0
                       ? -1
                       : ask_reply(ask, 204, NULL);
    return REFUSE(ask, CONTEXT_NOT_FOUND, "there is no context \"%s\"", name);
}

static int remove_one(struct ask *ask) {
    return TELL(ask, CODE_DELETE, "{ss ss}", "workspace", ask->sandbox, "context", ask->words[0]) < 0
               ? -1
               : ask_reply(ask, 204, NULL);
}

const struct endpoint code_endpoints[] = {
    { "POST", "/execute", execute },
    { "POST", "/contexts", create },
    { "GET", "/contexts", list },
    { "POST", "/contexts/*/restart", restart },
    { "DELETE", "/contexts/*", remove_one },
    { 0 },
};
