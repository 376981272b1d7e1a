#include "edge/helper/helper.h"

#include "common/base/text.h"
#include "proto/json.h"

#include <sys/param.h>

#define LINE_BYTES_MAX (12 * MIB)
#define COMPLAINT_BYTES_MAX 300
/* What programs/bothy_wire.py writes besides responses. */
#define FAILURE_START "{\"failure\":"
#define AGAIN_EXIT_CODE 75

typedef Bothy__V1__ProcessServiceExecResponse ExecEvent;
#define EXEC_EVENT(name) BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_##name

struct listener {
    struct errand *errand;
    helper_line_fn *take;
    void *ctx;
    struct buf line, complaint;
    size_t held_bytes;
};

static void listener_free(struct listener *listener) {
    buf_free(&listener->line);
    buf_free(&listener->complaint);
}

/* A client must not be led to think that its token or the cluster is at fault. */
static int read_failure(struct slice line, struct err *err) {
    static const enum err_reason reasons[] = { ERR_INVALID_ARGUMENT,   ERR_CONTEXT_NOT_FOUND,
                                               ERR_COMMAND_NOT_FOUND,  ERR_FILE_NOT_FOUND,
                                               ERR_ALREADY_EXISTS,     ERR_DEADLINE_EXCEEDED,
                                               ERR_RESOURCE_EXHAUSTED, ERR_TOO_BIG };
    json_auto_t *failure = json_parse_bounded(line, err);
    const char *name = json_string_value(json_object_get(failure, "failure")) ?: "";
    enum err_reason reason = ERR_FAILED_PRECONDITION;
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (text_equal(name, err_reason_name(reasons[i]))) reason = reasons[i];
    return err_set(err, reason, 0, "%s", json_string_value(json_object_get(failure, "message")) ?: "the helper failed");
}

static int take_line(struct listener *listener, struct err *err) {
    struct slice line = buf_slice(&listener->line);
    int rc = text_after(buf_cstr(&listener->line), FAILURE_START) ? read_failure(buf_slice(&listener->line), err)
             : line.len ? listener->take(listener->ctx, buf_slice(&listener->line), err)
                        : 0;
    buf_consume(&listener->line, listener->line.len);
    return rc;
}

static int take_output(struct listener *listener, struct slice bytes, struct err *err) {
    while (bytes.len) {
        const uint8_t *end = memchr(bytes.ptr, '\n', bytes.len);
        struct slice part;
        (void)slice_take(&bytes, end ? (size_t)(end - bytes.ptr) + 1 : bytes.len, &part);
        buf_append(&listener->line, slice_of(part.ptr, part.len - !!end));
        size_t more_bytes = listener->line.len - MIN(listener->line.len, listener->held_bytes);
        listener->held_bytes += more_bytes;
        if (listener->line.len > LINE_BYTES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "a result is over %s; ask for a smaller one",
                           text_size(LINE_BYTES_MAX).text);
        if (errand_hold(listener->errand, more_bytes, err) < 0 || (end && take_line(listener, err) < 0)) return -1;
    }
    return 0;
}

static int explain_exit(struct listener *listener, const Bothy__V1__Exited *exited, struct err *err) {
    const Bothy__V1__Interruption *why = exited->interruption;
    if (why && text_equal(why->reason, "WORKSPACE_STOPPED"))
        return err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the workspace stopped during the call; try again");
    return err_set(err, why ? err_reason_from_wire(why->reason, CODE_FAILED_PRECONDITION) : ERR_FAILED_PRECONDITION, 0,
                   "bothy's helper in the workspace ended with status %d: %s", exited->exit_code,
                   why ? why->message : buf_cstr(&listener->complaint));
}

/* 1 if it asks to be run again. */
static int run_once(struct listener *listener, struct slice job, const char *round, struct err *err) {
    Bothy__V1__ProcessServiceExecRequest request = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT;
    char *argv[] = { "python3", "-ISBc", (char *)programs_launcher(), (char *)round };
    request.argv = argv;
    request.n_argv = COUNT_OF(argv);
    request.stdin = bytes_of_slice(job);
    scoped(drop_leg) struct leg *leg = leg_open_within(listener->errand, METHOD_PROCESS_EXEC, &request, err);
    int rc = leg ? 1 : -1, result = -1;
    for (const ExecEvent *event; rc > 0 && (rc = leg_receive(leg, &event, err)) > 0;) {
        struct buf *complaint = &listener->complaint;
        if (event->event_case == EXEC_EVENT(STDOUT) && take_output(listener, slice_of_bytes(event->stdout), err) < 0)
            return -1;
        if (event->event_case == EXEC_EVENT(STDERR)) buf_append(complaint, slice_of_bytes(event->stderr));
        buf_consume(complaint, complaint->len - MIN(complaint->len, COMPLAINT_BYTES_MAX));
        if (event->event_case != EXEC_EVENT(EXITED)) continue;
        int code = event->exited->exit_code;
        if (code && code != AGAIN_EXIT_CODE) return explain_exit(listener, event->exited, err);
        result = code == AGAIN_EXIT_CODE;
    }
    if (rc < 0 && err->reason == ERR_COMMAND_NOT_FOUND)
        return err_set(err, err->reason, 0,
                       "this needs python3, which the workspace's image lacks; use `default`, `data` or `browser`");
    return rc < 0 ? -1 : result < 0 ? err_set(err, ERR_MALFORMED, 0, "the helper's end was not told") : result;
}

int helper_run(struct errand *errand, const char *module, const char *action, json_t *more, helper_line_fn *take,
               void *ctx, struct err *err) {
    scoped(buf_free) struct buf job = { 0 };
    json_t *request = json_from_message(errand_request(errand));
    if (more) json_object_update_new(request, more);
    json_append(&job, json_pack("{so ss ss so}", "programs", programs_json(), "module", module, "action", action,
                                "request", request));
    scoped(listener_free) struct listener listener = { errand, take, ctx };
    /* A command that is cancelled takes all that it has started with it. So one that starts a daemon ends at once, and
     * the work is left to a second. */
    int rc = errand_hold(errand, job.len, err) < 0 ? -1 : run_once(&listener, buf_slice(&job), action, err);
    if (rc > 0) rc = run_once(&listener, buf_slice(&job), "again", err);
    return rc > 0 ? err_set(err, ERR_FAILED_PRECONDITION, 0,
                            "bothy's helper does not stay up; give the workspace more memory")
                  : rc;
}

static int helper_pass_on(void *errand, struct slice line, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    if (json_to_protobuf(method_response(call_method(errand_server(errand))), line, &packed, err) == 0)
        return errand_respond(errand, buf_slice(&packed), err);
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "bothy's helper in the workspace gave a bad answer: %s", err->text);
}

/* For a unary method, whose client must get exactly one response. */
struct single {
    struct errand *errand;
    bool has_answered;
};

static int pass_on_once(void *ctx, struct slice line, struct err *err) {
    struct single *single = ctx;
    if (single->has_answered)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "bothy's helper in the workspace answered twice");
    single->has_answered = true;
    return helper_pass_on(single->errand, line, err);
}

int helper_answer(struct errand *errand, const char *module, json_t *more, struct err *err) {
    const struct method *method = call_method(errand_server(errand));
    struct short_text action;
    text_copy(action.text, method->rpc);
    text_lower(action.text);
    if (method->shape != SHAPE_UNARY) return helper_run(errand, module, action.text, more, helper_pass_on, errand, err);
    struct single single = { errand };
    if (helper_run(errand, module, action.text, more, pass_on_once, &single, err) < 0) return -1;
    return single.has_answered
               ? 0
               : err_set(err, ERR_FAILED_PRECONDITION, 0, "bothy's helper in the workspace gave no answer");
}

static int code(struct errand *errand, struct err *err) { return helper_answer(errand, "bothy_code", NULL, err); }

errand_fn *helper_of(enum method_id method) {
    static errand_fn *const helpers[METHOD_COUNT] = {
        [METHOD_CODE_RUN] = code,
        [METHOD_CODE_CREATE] = code,
        [METHOD_CODE_LIST] = code,
        [METHOD_CODE_INTERRUPT] = code,
        [METHOD_CODE_DELETE] = code,
        [METHOD_BROWSER_OPEN] = browser_open,
        [METHOD_BROWSER_SCREENSHOT] = browser_screenshot,
    };
    return helpers[method];
}
