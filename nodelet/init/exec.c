/* Exec, Start and Attach: the calls that start a command, or stay with one.
 * An Exec or Start that is repeated with its idempotency key joins the command that the first one started. */
#include "nodelet/init/describe.h"
#include "nodelet/init/handlers.h"
#include "nodelet/init/init.h"
#include "nodelet/init/input.h"
#include "nodelet/init/reading.h"

#include <sys/param.h>

#define PART_BYTES (128 * KIB)

typedef Bothy__V1__ProcessServiceExecRequest ExecRequest;
typedef Bothy__V1__ProcessServiceExecResponse ExecEvent;
typedef Bothy__V1__ProcessServiceAttachRequest AttachRequest;
typedef Bothy__V1__ProcessServiceAttachResponse AttachEvent;
#define EXEC_EVENT(name) BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_##name
#define ATTACH_EVENT(name) BOTHY__V1__PROCESS_SERVICE_ATTACH_RESPONSE__EVENT_##name

/* The requests of Exec and Start name these fields alike. */
#define SPAWN_SPEC_OF(request) \
    (struct spawn_spec) { \
        .argv = (request)->argv, .argc = (request)->n_argv, .shell = (request)->shell, \
        .env = MESSAGE_PAIRS((request)->env), .env_count = (request)->n_env, .cwd = (request)->cwd, \
        .user = (request)->user \
    }

struct stay {
    struct process *process;
    struct reading reading;
    bool holds, announced;
    uint64_t repeated_input_bytes; /* Yet to come, of those that the command has had. */
};

static int start_or_join(struct init *init, struct call *call, struct process_spec spec, struct err *err) {
    struct stay *stay = call->state;
    spec.retry_key = call->header->idempotency_key;
    struct process *earlier = processes_find_retried(&init->processes, spec.retry_key);
    if (earlier && earlier->kind == spec.kind)
        stay->process = process_hold(earlier);
    else if (allowance_read(call->request, &spec.allowance, err) == 0)
        stay->process = processes_start(&init->processes, &spec, err);
    return stay->process ? 0 : -1;
}

/* 1 if it has started, 0 if that is not known yet, or -1. */
static int check_started(const struct process *process, struct err *err) {
    if (process->state != PROCESS_FAILED) return process->state != PROCESS_STARTING;
    *err = *process_failure(process);
    return -1;
}

static void take_over(struct init *init, struct call *call) {
    struct stay *stay = call->state;
    if (stay->process->holder.call) poller_wake_now(&init->poller); /* For that call to find out. */
    process_take_over(&init->processes, stay->process, call);
    stay->holds = true;
}

static int check_not_replaced(const struct call *call, struct err *err) {
    const struct stay *stay = call->state;
    if (!stay->holds || stay->process->holder.call == call) return 0;
    return err_set(err, ERR_ABORTED, 0, "another call has taken over process %s", stay->process->id);
}

/* A signal needs a pid, so later messages wait for the start. */
static bool has_room(const struct call *call) {
    const struct stay *stay = call->state;
    return stay->process->state != PROCESS_STARTING && input_has_room(stay->process);
}

static uint64_t window_ms(const struct call *call, const struct process *process) {
    if (process->kind == PROCESS_SOLE) return 0;
    /* What we have sent, even the exit, may be lost on its way. */
    bool in_doubt = peer_broke(&call->peer) || (!call->peer.gone && process_has_ended(process));
    return MAX(process->holder.window_ms, in_doubt ? PROCESS_BREAK_WINDOW_MS : 0);
}

static void leave(struct init *init, struct call *call) {
    struct stay *stay = call->state;
    if (stay->holds && stay->process->holder.call == call)
        process_let_go(stay->process, window_ms(call, stay->process));
    process_release(stay->process);
}

/* ---- Start ---- */

static int begin_start(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ProcessServiceStartRequest *request = call->request;
    struct process_spec spec = { .kind = PROCESS_DETACHED,
                                 .spawn = SPAWN_SPEC_OF(request),
                                 .open_stdin = request->open_stdin,
                                 .terminal = request->terminal };
    return start_or_join(init, call, spec, err);
}

static int step_start(struct init *init, struct call *call, struct err *err) {
    struct process *process = ((struct stay *)call->state)->process;
    int rc = check_started(process, err);
    if (rc <= 0) return rc;
    Bothy__V1__ProcessServiceStartResponse response = BOTHY__V1__PROCESS_SERVICE_START_RESPONSE__INIT;
    response.pid = (uint32_t)process->pid;
    response.process_id = process->id;
    return call_reply(call, &response);
}

const struct handler start_handler = {
    .state_bytes = sizeof(struct stay), .begin = begin_start, .step = step_start, .end = leave
};

/* ---- Exec ---- */

static int give_exec_input(struct init *init, struct stay *stay, struct input input, struct err *err) {
    struct slice had;
    slice_take(&input.bytes, MIN(input.bytes.len, stay->repeated_input_bytes), &had);
    stay->repeated_input_bytes -= had.len;
    return input_give(&init->processes, stay->process, input, err);
}

static int refuse_gap(const struct process *process, struct err *err) {
    return err_set(err, ERR_DATA_LOSS, 0,
                   "an earlier call with this idempotency key started the command, and the beginning of its output is "
                   "no longer kept; get the rest with Attach or Read of process %s",
                   process->id);
}

static int read_window(const ExecRequest *request, uint64_t *ret_ms, struct err *err) {
    if (duration_to_ms(request->resume_window, "resume_window", ret_ms, err) < 0) return -1;
    if (*ret_ms <= PROCESS_RESUME_WINDOW_MS_MAX) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "`resume_window` is at most %d minutes; use Start for a command that needs no client",
                   PROCESS_RESUME_WINDOW_MS_MAX / 60000);
}

static int begin_exec(struct init *init, struct call *call, struct err *err) {
    const ExecRequest *request = call->request;
    struct stay *stay = call->state;
    struct process_spec spec = { .kind = call->header->grant ? PROCESS_SOLE : PROCESS_FOREGROUND,
                                 .spawn = SPAWN_SPEC_OF(request),
                                 .open_stdin = true,
                                 .terminal = request->terminal };
    uint64_t resume_ms = 0;
    if (read_window(request, &resume_ms, err) < 0 || start_or_join(init, call, spec, err) < 0) return -1;
    struct excerpt excerpt = process_excerpt(stay->process);
    if (excerpt_first_kept(&excerpt, OUTPUT_STDOUT) || excerpt_first_kept(&excerpt, OUTPUT_STDERR))
        return refuse_gap(stay->process, err);
    stay->process->holder.window_ms = resume_ms;
    stay->repeated_input_bytes = stay->process->stdin_bytes;
    take_over(init, call);
    return give_exec_input(
        init, stay, (struct input){ .bytes = slice_of_bytes(request->stdin), .ends = request->close_stdin }, err);
}

static int receive_exec(struct init *init, struct call *call, const void *message, struct err *err) {
    const ExecRequest *more = message;
    struct input input = { .ends = true };
    if (more) input = (struct input){ more->terminal, slice_of_bytes(more->stdin), more->close_stdin, more->signal };
    return check_not_replaced(call, err) < 0 ? -1 : give_exec_input(init, call->state, input, err);
}

static void send_started(struct call *call, struct process *process) {
    Bothy__V1__Started started = BOTHY__V1__STARTED__INIT;
    started.pid = (uint32_t)process->pid;
    if (process->kind != PROCESS_SOLE) started.process_id = process->id;
    ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    event.event_case = EXEC_EVENT(STARTED);
    event.started = &started;
    call_send(call, &event);
}

static int send_output(struct call *call, int stream, struct err *err) {
    struct stay *stay = call->state;
    struct excerpt excerpt = process_excerpt(stay->process);
    uint64_t *next = &stay->reading.next[stream];
    if (*next == excerpt.size[stream]) return 0;
    scoped(buf_free) struct buf content = { 0 };
    if (excerpt_read(&excerpt, stream, *next, excerpt.size[stream], PART_BYTES, &content) != *next)
        return refuse_gap(stay->process, err);
    ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    event.event_case = stream == OUTPUT_STDOUT ? EXEC_EVENT(STDOUT) : EXEC_EVENT(STDERR);
    *(stream == OUTPUT_STDOUT ? &event.stdout : &event.stderr) = bytes_of_slice(buf_slice(&content));
    call_send(call, &event);
    *next += content.len;
    call->behind |= *next < excerpt.size[stream];
    return 0;
}

static int step_exec(struct init *init, struct call *call, struct err *err) {
    struct stay *stay = call->state;
    struct process *process = stay->process;
    int rc = check_not_replaced(call, err) < 0 ? -1 : check_started(process, err);
    if (rc <= 0) return rc;
    if (!stay->announced) send_started(call, process);
    stay->announced = true;
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (send_output(call, i, err) < 0) return -1;
    process_note_sent(process, stay->reading.next);
    if (call->behind || !process_has_ended(process)) return 0;
    /* The nodelet reads the counters for this call itself, which saves asking for them. */
    struct ending_message room;
    ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    event.event_case = EXEC_EVENT(EXITED);
    event.exited = ending_describe(blame_undo(process->ending), &room);
    return call_reply(call, &event);
}

const struct handler exec_handler = { .state_bytes = sizeof(struct stay),
                                      .begin = begin_exec,
                                      .receive = receive_exec,
                                      .has_room = has_room,
                                      .step = step_exec,
                                      .end = leave };

/* ---- Attach ---- */

static struct input input_of(const AttachRequest *request) {
    return (struct input){ request->terminal, slice_of_bytes(request->stdin), request->close_stdin, request->signal };
}

static int begin_attach(struct init *init, struct call *call, struct err *err) {
    const AttachRequest *request = call->request;
    struct stay *stay = call->state;
    struct process *process = processes_find(&init->processes, request->process_id, err);
    if (!process) return -1;
    stay->process = process_hold(process);
    /* Before the takeover, so that a mistake in the request harms neither the command nor its holder. */
    if (reading_begin(&stay->reading, process_excerpt(process), request->stdout_offset_bytes,
                      request->stderr_offset_bytes, true, err) < 0 ||
        input_give(&init->processes, process, input_of(request), err) < 0)
        return -1;
    if (process->kind == PROCESS_FOREGROUND && !process_has_ended(process)) take_over(init, call);
    struct description room;
    AttachEvent event = BOTHY__V1__PROCESS_SERVICE_ATTACH_RESPONSE__INIT;
    event.event_case = ATTACH_EVENT(ATTACHED);
    event.attached = describe_process(process, false, &room);
    call_send(call, &event);
    return 0;
}

static int receive_attach(struct init *init, struct call *call, const void *message, struct err *err) {
    if (check_not_replaced(call, err) < 0) return -1;
    return message ? input_give(&init->processes, ((struct stay *)call->state)->process, input_of(message), err) : 0;
}

/* It succeeds without an exit if that is still unexplained: the nodelet then calls again, with a new reading. */
static int step_attach(struct init *init, struct call *call, struct err *err) {
    struct stay *stay = call->state;
    struct process *process = stay->process;
    if (check_not_replaced(call, err) < 0) return -1;
    if (process_has_ended(process)) reading_stop_following(&stay->reading, process_excerpt(process));
    bool caught_up = reading_send(&stay->reading, process_excerpt(process), call);
    if (stay->holds) process_note_sent(process, stay->reading.next);
    if (!caught_up || stay->reading.follows) return 0;
    if (process->state != PROCESS_ENDED) return 1;
    struct ending_message room;
    AttachEvent event = BOTHY__V1__PROCESS_SERVICE_ATTACH_RESPONSE__INIT;
    event.event_case = ATTACH_EVENT(EXITED);
    event.exited = ending_describe(process->ending, &room);
    return call_reply(call, &event);
}

const struct handler attach_handler = { .state_bytes = sizeof(struct stay),
                                        .begin = begin_attach,
                                        .receive = receive_attach,
                                        .has_room = has_room,
                                        .step = step_attach,
                                        .end = leave };
