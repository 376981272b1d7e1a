#include "nodelet/init/call.h"

#include "nodelet/init/peer.h"
#include "nodelet/init/query.h"
#include "nodelet/init/transfer.h"

struct call {
    LIST_ENTRY(call) link;
    struct peer peer;
    const struct method *method; /* NULL before the OPEN. */
    bool in_sandbox;
    Pressure pressure;
    void *request;           /* The first message, for Start and Read. */
    struct command *command; /* From the first message until the CLOSE. */
    struct reading reading;
    bool begun, announced, closed;
};

/* What the calls act on. */
struct scene {
    struct commands *commands;
    struct processes *processes;
};

void call_accept(struct calls *calls, int fd) {
    struct call *call = mem_new(struct call);
    call->peer.port = (struct port){ .fd = fd, .ready = POLLIN }; /* The request has usually come already. */
    LIST_INSERT_HEAD(calls, call, link);
}

static void close_call(struct call *call, const struct err *err) {
    if (!call->closed) frame_append_close(&call->peer.out, err);
    call->closed = true;
    if (call->command) command_release(take_ptr(&call->command));
}

static int on_open(struct call *call, struct scene scene, const Bothy__Internal__V1__CallOpen *open, struct err *err) {
    if (!(call->method = call_open_method(open, err))) return -1;
    call->in_sandbox = open->header->grant != NULL;
    if (open->header->pressure) {
        call->pressure = *open->header->pressure;
        processes_note_pressure(scene.processes, &call->pressure);
    }
    switch (call->method->id) {
    case METHOD_PROCESS_LIST:
    case METHOD_PROCESS_READ:
    case METHOD_PROCESS_SIGNAL:
    case METHOD_PROCESS_EXEC:
    case METHOD_PROCESS_START: return 0;
    case METHOD_FILE_UPLOAD:
    case METHOD_FILE_DOWNLOAD:
        if (transfer_start(&call->peer, call->method->id, open->header->override_permissions, err) < 0) return -1;
        call->peer.gone = true;
        return 0;
    default: return err_set(err, ERR_UNIMPLEMENTED, 0, "bothy-init does not answer %s", open->method);
    }
}

/* The requests of Exec and Start name these fields alike. */
#define SPEC_OF(request) \
    (struct spawn_spec) { \
        .argv = (request)->argv, .argc = (request)->n_argv, .env = MESSAGE_PAIRS((request)->env), \
        .env_count = (request)->n_env, .cwd = (request)->cwd, .user = (request)->user \
    }

static int start_command(struct call *call, struct commands *commands, const void *request, struct err *err) {
    struct allowance allowance;
    if (allowance_read(request, &allowance, err) < 0) return -1;
    allowance.millicores = call->pressure.cpu_millicores;
    bool detached = call->method->id == METHOD_PROCESS_START;
    struct spawn_spec spec = detached ? SPEC_OF((const Bothy__V1__ProcessServiceStartRequest *)request)
                                      : SPEC_OF((const Bothy__V1__ProcessServiceExecRequest *)request);
    enum command_kind kind = detached ? COMMAND_DETACHED : call->in_sandbox ? COMMAND_SOLE : COMMAND_ATTACHED;
    call->command = command_start(commands, &spec, kind, allowance, err);
    return call->command ? 0 : -1;
}

/* In a sandbox, Signal is how the nodelet says that the time is up. */
static int on_signal(struct call *call, struct scene scene, const void *request, struct err *err) {
    if (call->in_sandbox)
        commands_stop(scene.commands);
    else if (query_signal(scene.processes, request, &call->peer.out, err) < 0)
        return -1;
    close_call(call, NULL);
    return 0;
}

/* May take the request. */
static int on_message(struct call *call, struct scene scene, void **request, struct err *err) {
    bool first = !call->begun;
    call->begun = true;
    if (call->method->id == METHOD_PROCESS_EXEC) {
        if (first && start_command(call, scene.commands, *request, err) < 0) return -1;
        command_give_input(call->command,
                           slice_of_bytes(((const Bothy__V1__ProcessServiceExecRequest *)*request)->stdin));
        return 0;
    }
    if (!first) return 0;
    call->request = take_ptr(request);
    switch (call->method->id) {
    case METHOD_PROCESS_START: return start_command(call, scene.commands, call->request, err);
    case METHOD_PROCESS_READ: return query_begin_read(scene.processes, call->request, &call->reading, err);
    case METHOD_PROCESS_SIGNAL: return on_signal(call, scene, call->request, err);
    default:
        query_list(scene.processes, call->request, &call->peer.out);
        close_call(call, NULL);
        return 0;
    }
}

static int on_finish(struct call *call, struct err *err) {
    if (!call->begun) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the call ended before its first message");
    if (call->command) command_end_input(call->command);
    return 0;
}

/* 1 if it took one, 0 if none has arrived, or -1. After the CLOSE, frames are dropped unread. */
static int take_frame(struct call *call, struct scene scene, struct err *err) {
    bool opening = !call->method && !call->closed;
    const ProtobufCMessageDescriptor *descriptor = call->closed ? NULL
                                                   : opening    ? &bothy__internal__v1__call_open__descriptor
                                                                : method_request(call->method);
    scoped(drop_message) void *message = NULL;
    int rc = peer_take(&call->peer, opening ? FRAME_OPEN : FRAME_MESSAGE, descriptor, &message, err);
    if (rc <= 0 || call->closed) return rc;
    rc = !message  ? on_finish(call, err)
         : opening ? on_open(call, scene, message, err)
                   : on_message(call, scene, &message, err);
    return rc < 0 ? -1 : 1;
}

static void detach(struct call *call, struct processes *processes) {
    const Bothy__V1__ProcessServiceStartRequest *request = call->request;
    struct process *process =
        processes_add(processes, take_ptr(&call->command), request->argv, request->n_argv, &call->pressure);
    Bothy__V1__ProcessServiceStartResponse response = BOTHY__V1__PROCESS_SERVICE_START_RESPONSE__INIT;
    response.pid = (uint32_t)process->command->family.leader;
    response.process_id = process->id;
    frame_append_message(&call->peer.out, FRAME_MESSAGE, &response);
    close_call(call, NULL);
}

static void send_started(struct call *call) {
    Bothy__V1__Started started = BOTHY__V1__STARTED__INIT;
    started.pid = (uint32_t)call->command->family.leader;
    Bothy__V1__ProcessServiceExecResponse response = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    response.event_case = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_STARTED;
    response.started = &started;
    frame_append_message(&call->peer.out, FRAME_MESSAGE, &response);
}

static void send_output(struct call *call, int stream) {
    struct buf *output = &call->command->output[stream];
    if (output->len == 0) return;
    Bothy__V1__ProcessServiceExecResponse response = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    response.event_case = stream == COMMAND_STDOUT ? BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_STDOUT
                                                   : BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_STDERR;
    *(stream == COMMAND_STDOUT ? &response.stdout : &response.stderr) = bytes_of_slice(buf_slice(output));
    frame_append_message(&call->peer.out, FRAME_MESSAGE, &response);
    buf_consume(output, output->len);
}

static void send_exited(struct call *call) {
    struct ending_message room;
    Bothy__V1__ProcessServiceExecResponse response = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    response.event_case = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_EXITED;
    response.exited = ending_describe(command_ending(call->command), &room);
    frame_append_message(&call->peer.out, FRAME_MESSAGE, &response);
}

/* Sends all that the command has to tell. */
static void relay(struct call *call, struct processes *processes) {
    const struct command *command = call->command;
    if (command->state == COMMAND_STARTING) return;
    if (command->state == COMMAND_FAILED) return close_call(call, &command->err);
    if (call->method->id == METHOD_PROCESS_START) return detach(call, processes);
    if (!call->announced) send_started(call);
    call->announced = true;
    for (int stream = 0; stream < COMMAND_STREAMS; stream++) send_output(call, stream);
    if (command->state != COMMAND_EXITED) return;
    send_exited(call);
    close_call(call, NULL);
}

static bool is_reading(const struct call *call) { return call->reading.process_id && !call->closed; }

static void send_reading(struct call *call, const struct processes *processes) {
    struct err err;
    int rc = query_read(processes, &call->reading, &call->peer.out, &err);
    if (rc != 0) close_call(call, rc < 0 ? &err : NULL);
}

static bool wants_frames(const struct call *call) {
    return !call->peer.gone && !call->peer.finished && (!call->command || command_wants_input(call->command));
}

static void step(struct call *call, struct scene scene) {
    struct peer *peer = &call->peer;
    short ready = port_take_ready(&peer->port);
    if (ready & (POLLHUP | POLLERR))
        peer->gone = true;
    else if (ready & POLLIN)
        peer_receive(peer);

    peer_flush(peer);
    bool congested = peer->out.len > 0;
    if (call->command && !congested) relay(call, scene.processes);
    if (is_reading(call) && !congested) send_reading(call, scene.processes);
    struct err err;
    for (int rc; wants_frames(call) && (rc = take_frame(call, scene, &err)) != 0;)
        if (rc < 0) close_call(call, &err);
    /* Were a congested socket emptied here, nothing would wake us for the output that was held back. */
    if (!congested) peer_flush(peer);
}

void calls_step(struct calls *calls, struct commands *commands, struct processes *processes) {
    for (struct call *call = LIST_FIRST(calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        step(call, (struct scene){ commands, processes });
        if (!call->peer.gone && !(call->closed && call->peer.finished && call->peer.out.len == 0)) continue;
        if (call->command) command_release(call->command);
        peer_close(&call->peer);
        LIST_REMOVE(call, link);
        message_free(call->request);
        free(call);
    }
}

void calls_watch(struct calls *calls, struct poller *poller) {
    struct call *call;
    /* With neither event, poll still reports that the connection has closed. */
    LIST_FOREACH(call, calls, link) {
        bool has_more = call->peer.out.len > 0 || (is_reading(call) && call->reading.behind);
        poller_watch(poller, &call->peer.port, (short)((wants_frames(call) ? POLLIN : 0) | (has_more ? POLLOUT : 0)));
    }
}
