/* The daemon's process.Process. A command is a detached one of ours, since E2B's outlasts its client too. */
#include "edge/e2b/ask.h"

#include <inttypes.h>
#include <signal.h>

#define TIMEOUT_MS_MAX (UINT64_C(1) << 40)
#define SIDE_MAX 65535

typedef Bothy__V1__Process Process;
typedef Bothy__V1__ProcessServiceReadResponse Output;
#define OUTPUT(name) BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__EVENT_##name

static bool is_listed(const Process *process) {
    return !process->exited && process->kind != BOTHY__V1__PROCESS_KIND__PROCESS_KIND_FOREGROUND;
}

struct search {
    uint64_t pid;
    Process *found;
};

static int match(void *ctx, const void *item, struct err *err) {
    struct search *search = ctx;
    const Process *process = item;
    if (is_listed(process) && process->pid == search->pid) search->found = message_clone(process);
    return search->found != NULL;
}

static Process *find(struct ask *ask) {
    struct search search = { 0 };
    if (number_in(ask, json_object_get(ask->body, "process"), "pid", UINT32_MAX, &search.pid) == 0 &&
        ask_pages(ask, METHOD_PROCESS_LIST, json_pack("{ss}", "workspace", ask->sandbox), "processes", match,
                  &search) == 0 &&
        !search.found)
        REFUSE(ask, PROCESS_NOT_FOUND, "process with pid %" PRIu64 " not found", search.pid);
    return search.found;
}

static json_t *read_terminal(struct ask *ask) {
    const json_t *size = json_object_get(json_object_get(ask->body, "pty"), "size");
    uint64_t columns = 0, rows = 0;
    if (number_in(ask, size, "cols", SIDE_MAX, &columns) < 0 || number_in(ask, size, "rows", SIDE_MAX, &rows) < 0)
        return NULL;
    return json_pack("{si si}", "columns", (int)columns, "rows", (int)rows);
}

/* ---- Streams ---- */

uint64_t daemon_timeout_ms(const struct ask *ask) {
    uint64_t ms = 0;
    return text_parse_u64(http_field(errand_head(ask->errand)->fields, "connect-timeout-ms") ?: "", &ms) &&
                   ms <= TIMEOUT_MS_MAX
               ? ms
               : 0;
}

static int send_event(struct ask *ask, const char *kind, json_t *event) {
    return ask_send(ask, json_pack("{s{so}}", "event", kind, event));
}

static int send_end(struct ask *ask, const Bothy__V1__Exited *exited) {
    const Bothy__V1__Interruption *why = exited->interruption;
    if (why && text_equal(why->reason, "WORKSPACE_STOPPED"))
        return REFUSE(ask, WORKSPACE_NOT_RUNNING, "%s", why->message);
    if (why && text_equal(why->reason, "DEADLINE_EXCEEDED")) return REFUSE(ask, DEADLINE_EXCEEDED, "%s", why->message);
    bool was_killed = why && why->signal;
    json_auto_t *status = why ? json_string(why->message) : json_sprintf("exit status %d", exited->exit_code);
    return send_event(ask, "end",
                      json_pack("{si sb sO sO*}", "exitCode", was_killed ? -1 : exited->exit_code, "exited",
                                !was_killed, "status", status, "error", exited->exit_code ? status : NULL));
}

static int follow(struct ask *ask, const Process *process) {
    if (send_event(ask, "start", json_pack("{sI}", "pid", (json_int_t)process->pid)) < 0) return -1;
    ask_keep_alive(ask, "{\"event\":{\"keepalive\":{}}}");
    scoped(drop_leg) struct leg *leg =
        leg_open(ask->errand, METHOD_PROCESS_READ,
                 json_pack("{ss ss sI sI sb}", "workspace", ask->sandbox, "process_id", process->id,
                           "stdout_offset_bytes", (json_int_t)process->stdout_bytes, "stderr_offset_bytes",
                           (json_int_t)process->stderr_bytes, "follow", true),
                 ask->err);
    int rc = leg ? 1 : -1;
    for (const Output *output; rc > 0 && (rc = leg_receive(leg, &output, ask->err)) > 0;) {
        if (output->event_case == OUTPUT(EXITED) && send_end(ask, output->exited) < 0) return -1;
        if (output->event_case != OUTPUT(STDOUT) && output->event_case != OUTPUT(STDERR)) continue;
        const Bothy__V1__OutputPart *part = output->stdout;
        if (part->dropped_bytes)
            return REFUSE(ask, DATA_LOSS,
                          "the output came faster than it was read, and %s of it is lost; send it to a file",
                          text_size(part->dropped_bytes).text);
        const char *stream = process->terminal ? "pty" : output->event_case == OUTPUT(STDOUT) ? "stdout" : "stderr";
        if (send_event(ask, "data", json_pack("{so}", stream, base64_json(slice_of_bytes(part->content)))) < 0)
            return -1;
    }
    return rc;
}

json_t *daemon_env(const struct ask *ask, json_t *given) {
    json_t *env = json_pack("{ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", ask->sandbox);
    json_object_update(env, given);
    return env;
}

static int start(struct ask *ask) {
    const json_t *config = json_object_get(ask->body, "process");
    json_auto_t *terminal = json_object_get(ask->body, "pty") ? read_terminal(ask) : NULL;
    if (json_object_get(ask->body, "pty") && !terminal) return -1;
    json_t *argv = json_pack("[s]", text_in(config, "cmd"));
    json_array_extend(argv, json_object_get(config, "args"));
    scoped(drop_mem) char *cwd = daemon_path(ask, text_in(config, "cwd"));
    uint64_t ms = daemon_timeout_ms(ask);
    scoped(drop_message) Bothy__V1__ProcessServiceStartResponse *started =
        ASK(ask, PROCESS_START, "{ss so so ss ss sO* sb so}", "workspace", ask->sandbox, "argv", argv, "env",
            daemon_env(ask, json_object_get(config, "envs")), "cwd", cwd, "user", ask->user, "terminal", terminal,
            "open_stdin", !json_is_false(json_object_get(ask->body, "stdin")), "timeout",
            json_sprintf("%" PRIu64 ".%03" PRIu64 "s", ms / 1000, ms % 1000));
    /* To the SDK, what is not found is the process. */
    if (!started && (ask->err->reason == ERR_FILE_NOT_FOUND || ask->err->reason == ERR_COMMAND_NOT_FOUND))
        ask->err->reason = ERR_INVALID_ARGUMENT;
    if (!started) return -1;
    return follow(ask, &(Process){ .id = started->process_id,
                                   .pid = started->pid,
                                   .terminal = terminal ? &(Bothy__V1__Terminal){ .rows = 1 } : NULL });
}

static int join(struct ask *ask) {
    scoped(drop_message) Process *process = find(ask);
    if (daemon_timeout_ms(ask)) errand_set_deadline(ask->errand, daemon_timeout_ms(ask));
    return process ? follow(ask, process) : -1;
}

/* ---- The rest ---- */

static int add_listed(void *all, const void *item, struct err *err) {
    const Process *process = item;
    if (!is_listed(process) || !process->n_argv) return 0;
    json_t *args = json_array();
    for (size_t i = 1; i < process->n_argv; i++) json_array_append_new(args, json_string(process->argv[i]));
    json_array_append_new(all, json_pack("{sI s{ss so}}", "pid", (json_int_t)process->pid, "config", "cmd",
                                         process->argv[0], "args", args));
    return 0;
}

static int list(struct ask *ask) {
    json_auto_t *all = json_array();
    if (ask_pages(ask, METHOD_PROCESS_LIST, json_pack("{ss}", "workspace", ask->sandbox), "processes", add_listed,
                  all) < 0)
        return -1;
    return ask_reply(ask, 200, json_pack("{sO}", "processes", all));
}

/* Takes the value. */
static int tell(struct ask *ask, enum method_id method, const char *field, json_t *given) {
    json_auto_t *value = given;
    scoped(drop_message) Process *process = value ? find(ask) : NULL;
    if (!process ||
        errand_tell(ask->errand, method,
                    json_pack("{ss ss sO}", "workspace", ask->sandbox, "process_id", process->id, field, value),
                    ask->err) < 0)
        return -1;
    return ask_reply(ask, 200, json_object());
}

static int send_input(struct ask *ask) {
    const json_t *input = json_object_get(ask->body, "input");
    return tell(ask, METHOD_PROCESS_WRITE, "stdin",
                json_string(text_in(input, json_object_get(input, "pty") ? "pty" : "stdin")));
}

static int close_stdin(struct ask *ask) { return tell(ask, METHOD_PROCESS_WRITE, "close_stdin", json_true()); }
static int resize(struct ask *ask) { return tell(ask, METHOD_PROCESS_RESIZE, "terminal", read_terminal(ask)); }

static int send_signal(struct ask *ask) {
    const char *name = text_in(ask->body, "signal");
    bool kills = text_equal(name, "SIGNAL_SIGKILL");
    if (!kills && !text_equal(name, "SIGNAL_SIGTERM"))
        return REFUSE(ask, INVALID_ARGUMENT, "the signal is SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return tell(ask, METHOD_PROCESS_SIGNAL, "signal", json_integer(kills ? SIGKILL : SIGTERM));
}

const struct endpoint process_endpoints[] = {
    { "GET", "/health", sandbox_health },
    { "POST", "/process.Process/Start", start, STREAMED },
    { "POST", "/process.Process/Connect", join, STREAMED },
    { "POST", "/process.Process/List", list, UNARY },
    { "POST", "/process.Process/SendInput", send_input, UNARY },
    { "POST", "/process.Process/CloseStdin", close_stdin, UNARY },
    { "POST", "/process.Process/Update", resize, UNARY },
    { "POST", "/process.Process/SendSignal", send_signal, UNARY },
    { 0 },
};
