#include "nodelet/calls/sandbox.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "nodelet/calls/command.h"
#include "nodelet/calls/first.h"
#include "nodelet/calls/inputs.h"
#include "nodelet/calls/path.h"
#include "nodelet/calls/relay.h"
#include "nodelet/calls/warden.h"
#include "nodelet/container/container.h"
#include "nodelet/ending/ending.h"
#include "proto/tree/path.h"

#include <signal.h>

enum stage { STAGE_REQUEST, STAGE_INPUTS, STAGE_COMMAND, STAGE_OUTPUTS, STAGE_COUNT };

struct sandbox {
    struct hold *hold;
    struct call *client;
    struct call *inner; /* The relayed call of this stage. */
    enum stage stage;
    struct timer *timer;
    uint64_t stage_began_ms;

    SandboxRequest *request; /* The first message. */
    SandboxRequest *batch;   /* The latest message with inputs, unless that is the first. */
    char *cwd;
    struct allowance allowance;
    struct warden *warden; /* While the command runs. */
    bool announced;
    bool lost; /* The container has ended, and nothing can be read from it. */

    struct inputs inputs;
    size_t next_input; /* In the latest message. */
    size_t next_output;
    bool output_begun, inside_output;
};

/* Each stage returns 1 when it is over, 0 to wait, or -1. */
typedef int stage_fn(struct sandbox *sandbox, struct err *err);

static void wake(void *ctx);

static void open_inner(struct sandbox *sandbox, enum method_id method, const CallHeader *init_header) {
    sandbox->inner = relay_open(call_loop(sandbox->client), sandbox->hold, method, init_header);
    call_watch(sandbox->inner, wake, sandbox);
}

/* Borrows from the request. */
static ExecRequest command_of(const SandboxRequest *request) {
    ExecRequest command = EXEC_REQUEST_INIT;
    command.n_argv = request->n_argv;
    command.argv = request->argv;
    command.shell = request->shell;
    command.terminal = request->terminal;
    command.n_env = request->n_env;
    command.env = (void *)request->env; /* Every map's entries have one layout. */
    command.cwd = request->cwd;
    command.user = request->user;
    command.timeout = request->timeout;
    command.cpu_time_limit = request->cpu_time_limit;
    command.grace_period = request->grace_period;
    return command;
}

static int check_request(const SandboxRequest *request, struct allowance *ret_allowance, struct err *err) {
    ExecRequest command = command_of(request);
    if (command_check(&command, ret_allowance, err) < 0) return -1;
    if (!ret_allowance->wall_ms) ret_allowance->wall_ms = SANDBOX_TIMEOUT_DEFAULT_MS;
    if (ret_allowance->wall_ms > SANDBOX_TIMEOUT_MAX_MS)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a sandbox's timeout is at most 24 hours; use a workspace instead");
    if (request->n_outputs > SANDBOX_OUTPUTS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "there are over %d outputs; declare their directory instead",
                       SANDBOX_OUTPUTS_MAX);
    for (size_t i = 0; i < request->n_outputs; i++) {
        if (!request->outputs[i][0])
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "an output's path is empty; name a file or a directory");
        if (path_check("an output's path", request->outputs[i], err) < 0) return -1;
    }
    return 0;
}

static SandboxRequest *unpack_request(struct slice packed, struct err *err) {
    return message_unpack(&bothy__v1__sandbox_service_exec_request__descriptor, packed, err);
}

static int read_request(struct sandbox *sandbox, struct err *err) {
    struct slice packed;
    int rc = receive_first(sandbox->client, &packed, err);
    if (rc <= 0) return rc;
    if (!(sandbox->request = unpack_request(packed, err))) return -1;
    if (check_request(sandbox->request, &sandbox->allowance, err) < 0) return -1;
    hold_start_sandbox(sandbox->hold);
    return 1;
}

static int take_request(struct sandbox *sandbox, struct err *err) {
    int rc = sandbox->request ? 1 : read_request(sandbox, err);
    if (rc <= 0) return rc;
    const struct image *image = hold_image(sandbox->hold, err);
    sandbox->inputs.are_writable = sandbox->request->writable_inputs;
    if (!image) return hold_ready(sandbox->hold, err) < 0 ? -1 : 0; /* It is being fetched. */
    sandbox->cwd = path_from(image->workdir, sandbox->request->cwd);
    return 1;
}

static const SandboxRequest *latest(const struct sandbox *sandbox) {
    return sandbox->batch ? sandbox->batch : sandbox->request;
}

static int send_input(struct sandbox *sandbox, const File *input, struct err *err) {
    scoped(drop_mem) char *path = inputs_place(&sandbox->inputs, sandbox->cwd, input, err);
    if (!path) return -1;
    File placed = *input, *files[] = { &placed };
    placed.path = path;
    scoped(drop_mem) char *twin = is_hard_link(input) ? inputs_resolve(sandbox->cwd, input->link_target, err) : NULL;
    if (is_hard_link(input) && !(placed.link_target = twin)) return -1;
    UploadRequest upload = BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT;
    upload.n_files = 1;
    upload.files = files;
    if (!sandbox->inner) {
        CallHeader header = CALL_HEADER_INIT;
        header.override_permissions = true;
        upload.user = sandbox->request->user;
        open_inner(sandbox, METHOD_FILE_UPLOAD, &header);
    }
    call_send(sandbox->inner, &upload);
    return 0;
}

static int receive_batch(struct sandbox *sandbox, struct err *err) {
    if (latest(sandbox)->stdin.len > 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`stdin` came with `more_inputs`; send it after the last inputs");
    struct slice packed;
    enum call_event event = call_receive_bytes(sandbox->client, &packed, err);
    if (event == CALL_DONE)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the last message had `more_inputs`; end with one that has not");
    if (event != CALL_MESSAGE) return event == CALL_WAIT ? 0 : -1;
    message_free(sandbox->batch);
    sandbox->next_input = 0;
    return (sandbox->batch = unpack_request(packed, err)) ? 1 : -1;
}

/* 1 once the last has been sent. */
static int send_inputs(struct sandbox *sandbox, struct err *err) {
    for (int rc = 1;;) {
        const SandboxRequest *batch = latest(sandbox);
        if (sandbox->next_input == batch->n_inputs && !batch->more_inputs) return 1;
        if (sandbox->inner && !call_has_room(sandbox->inner)) return 0;
        if (sandbox->next_input == batch->n_inputs)
            rc = receive_batch(sandbox, err);
        else if (send_input(sandbox, batch->inputs[sandbox->next_input++], err) < 0)
            return -1;
        if (rc <= 0) return rc;
    }
}

static int seal_inputs(struct sandbox *sandbox, struct err *err) {
    int rc = hold_ready(sandbox->hold, err);
    if (rc <= 0) return rc;
    MAP_FOREACH(root, &sandbox->inputs.roots) {
        scoped(drop_mem) char *path = text_to_os(root->key);
        if (container_make_read_only(hold_container(sandbox->hold), path, err) < 0) return -1;
    }
    return 1;
}

static int take_inputs(struct sandbox *sandbox, struct err *err) {
    int rc = send_inputs(sandbox, err);
    if (rc < 0 || !sandbox->inner) return rc;
    if (rc > 0) call_finish(sandbox->inner);
    struct slice totals;
    enum call_event event;
    while ((event = call_receive_bytes(sandbox->inner, &totals, err)) == CALL_MESSAGE) {
    }
    if (event == CALL_FAILED) return -1;
    return event == CALL_DONE && rc > 0 ? seal_inputs(sandbox, err) : 0;
}

static void start_command(struct sandbox *sandbox) {
    ExecRequest command = command_of(sandbox->request);
    command.timeout = command.cpu_time_limit = NULL;
    command.stdin = latest(sandbox)->stdin;
    command.close_stdin = sandbox->request->close_stdin || latest(sandbox)->close_stdin;
    sandbox->warden = warden_new(sandbox->hold, sandbox->client, sandbox->allowance, wake, sandbox);
    /* Seeing a grant, init ends every other process with the command. So nothing writes to an output as it is read, and
     * the cgroup shows whether the command still runs. */
    Placement grant = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    grant.id = hold_placement(sandbox->hold)->id;
    CallHeader header = CALL_HEADER_INIT;
    header.grant = &grant;
    open_inner(sandbox, METHOD_PROCESS_EXEC, &header);
    call_send(sandbox->inner, &command);
}

/* Once the command has ended its stdin is dropped, so that a client which is still sending gets to read. */
static int pass_stdin(struct sandbox *sandbox, struct call *command, struct err *err) {
    while (!command || call_has_room(command)) {
        const SandboxRequest *request;
        enum call_event event = call_receive(sandbox->client, &request, err);
        if (event == CALL_DONE && command) call_finish(command);
        if (event != CALL_MESSAGE) return event == CALL_FAILED ? -1 : 0;
        if (request->n_inputs > 0 || request->more_inputs)
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "inputs came after the command had started; set `more_inputs` on every message before them");
        ExecRequest input = EXEC_REQUEST_INIT;
        input.stdin = request->stdin;
        input.terminal = request->terminal;
        input.close_stdin = request->close_stdin;
        input.signal = request->signal;
        if (command) call_send(command, &input);
    }
    return 0;
}

static void send_event(struct sandbox *sandbox, const ExecEvent *event) {
    scoped(buf_free) struct buf packed = { 0 };
    SandboxEvent addition = SANDBOX_EVENT_INIT;
    if (event->event_case == EXEC_EVENT(STARTED)) addition.sandbox_id = hold_placement(sandbox->hold)->id;
    message_pack(event, &packed);
    message_pack(&addition, &packed);
    call_send_bytes(sandbox->client, buf_slice(&packed));
    sandbox->announced = true;
}

static int send_exit(struct sandbox *sandbox, struct ending ending) {
    struct ending_message room;
    ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    if (!sandbox->announced) {
        event.event_case = EXEC_EVENT(STARTED);
        Bothy__V1__Started started = BOTHY__V1__STARTED__INIT;
        event.started = &started;
        send_event(sandbox, &event);
    }
    event.event_case = EXEC_EVENT(EXITED);
    event.exited = ending_describe(ending_after(ending, warden_overrun(sandbox->warden)), &room);
    Bothy__V1__Denial *denials[DENIALS_MAX];
    event.exited->n_denials = hold_denials(sandbox->hold, 0, INT64_MAX, denials);
    event.exited->denials = denials;
    char *hosts[CONTACTS_MAX + 1];
    event.exited->n_hosts = hold_contacts(sandbox->hold, event.exited->hosts = hosts);
    if (sandbox->lost && sandbox->request->n_outputs > 0)
        err_set(&room.sentence, room.sentence.reason, 0, "%s (its init had to be killed too, so its outputs are lost)",
                room.sentence.text);
    send_event(sandbox, &event);
    warden_free(take_ptr(&sandbox->warden));
    return 1;
}

/* Past a limit, the answer is that limit, whatever has become of init. */
static int end_without_init(struct sandbox *sandbox) {
    sandbox->lost = true;
    return send_exit(sandbox, (struct ending){ .signal = SIGKILL });
}

static int pass_exit(struct sandbox *sandbox, const Exited *exited) {
    struct ending ending;
    (void)ending_parse(exited, &ending); /* The relay wrote it. */
    /* Init was told of no time limit, so it cannot have met one. */
    if (ending.reason == ERR_DEADLINE_EXCEEDED || ending.reason == ERR_CPU_TIME_EXCEEDED)
        ending = (struct ending){ .exit_code = ending.exit_code, .signal = ending.signal };
    return send_exit(sandbox, ending);
}

static int run_command(struct sandbox *sandbox, struct err *err) {
    if (!sandbox->inner) {
        int rc = hold_ready(sandbox->hold, err);
        if (rc <= 0) return rc;
        start_command(sandbox);
    }
    if (warden_has_killed(sandbox->warden)) return end_without_init(sandbox);
    if (pass_stdin(sandbox, sandbox->inner, err) < 0) return -1;
    while (call_has_room(sandbox->client)) {
        const ExecEvent *event;
        enum call_event got = call_receive(sandbox->inner, &event, err);
        if (got == CALL_WAIT) break;
        if (got != CALL_MESSAGE) return warden_overrun(sandbox->warden).reason ? end_without_init(sandbox) : -1;
        if (event->event_case == EXEC_EVENT(EXITED)) return pass_exit(sandbox, event->exited);
        send_event(sandbox, event);
    }
    return 0;
}

static void request_output(struct sandbox *sandbox, const char *declared) {
    scoped(drop_mem) char *path = path_from(sandbox->cwd, declared);
    DownloadRequest download = BOTHY__V1__FILE_SERVICE_DOWNLOAD_REQUEST__INIT;
    download.path = path;
    download.user = "0"; /* The caller owns the whole sandbox, also what its command wrote with sudo. */
    open_inner(sandbox, METHOD_FILE_DOWNLOAD, NULL);
    call_send(sandbox->inner, &download);
    call_finish(sandbox->inner);
    sandbox->output_begun = false;
}

/* The audit has made sure that the path is one component, or lies beneath that. It becomes the declared path. */
static char *as_declared(const char *declared, const char *path) {
    const char *slash = strchr(path, '/');
    return tree_path_join(declared, slash ? slash + 1 : "");
}

static void send_output(struct sandbox *sandbox, const char *declared, const File *file) {
    scoped(drop_mem) char *path = as_declared(declared, file->path);
    scoped(drop_mem) char *twin = is_hard_link(file) ? as_declared(declared, file->link_target) : NULL;
    File renamed = *file;
    if (twin) renamed.link_target = twin;
    renamed.path = sandbox->inside_output ? "" : path;
    SandboxEvent event = SANDBOX_EVENT_INIT;
    event.event_case = SANDBOX_EVENT(OUTPUT);
    event.output = &renamed;
    call_send(sandbox->client, &event);
    sandbox->output_begun = true;
    sandbox->inside_output = file->more;
}

static void send_missing(struct sandbox *sandbox, char *declared) {
    SandboxEvent event = SANDBOX_EVENT_INIT;
    event.event_case = SANDBOX_EVENT(MISSING_OUTPUT);
    event.missing_output = declared;
    call_send(sandbox->client, &event);
}

static int pass_output(struct sandbox *sandbox, char *declared, struct err *err) {
    enum call_event got = CALL_WAIT;
    const DownloadResponse *response;
    while (call_has_room(sandbox->client) && (got = call_receive(sandbox->inner, &response, err)) == CALL_MESSAGE)
        for (size_t i = 0; i < response->n_files; i++) send_output(sandbox, declared, response->files[i]);
    if (got != CALL_FAILED) return got == CALL_DONE;
    if ((err->reason != ERR_FILE_NOT_FOUND && err->reason != ERR_NOT_A_DIRECTORY) || sandbox->output_begun)
        return err_wrap(err, "cannot return the output %.200s", declared);
    send_missing(sandbox, declared);
    return 1;
}

static int give_outputs(struct sandbox *sandbox, struct err *err) {
    for (; sandbox->next_output < sandbox->request->n_outputs; sandbox->next_output++) {
        char *declared = sandbox->request->outputs[sandbox->next_output];
        if (sandbox->lost) {
            send_missing(sandbox, declared);
            continue;
        }
        if (!sandbox->inner) request_output(sandbox, declared);
        int rc = pass_stdin(sandbox, NULL, err) < 0 ? -1 : pass_output(sandbox, declared, err);
        if (rc <= 0) return rc;
        call_close(take_ptr(&sandbox->inner), NULL);
    }
    return 1;
}

static const struct {
    stage_fn *run;
    const char *too_slow;
} stages[STAGE_COUNT] = {
    [STAGE_REQUEST] = { take_request, "its request did not arrive, or its image within an hour" },
    [STAGE_INPUTS] = { take_inputs, "its inputs stopped arriving, or took over an hour" },
    [STAGE_COMMAND] = { run_command, "its command's output was still unread well after the timeout" },
    [STAGE_OUTPUTS] = { give_outputs, "its outputs stopped being read, or took over an hour" },
};

static void end(struct sandbox *sandbox, const struct err *err) {
    call_close(sandbox->client, err);
    call_close(sandbox->inner, NULL);
    warden_free(sandbox->warden);
    hold_release(sandbox->hold);
    timer_free(sandbox->timer);
    message_free(sandbox->request);
    message_free(sandbox->batch);
    inputs_free(&sandbox->inputs);
    free(sandbox->cwd);
    free(sandbox);
}

static void on_timer(void *ctx) {
    struct sandbox *sandbox = ctx;
    struct err err;
    err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the sandbox was deleted because %s; keep the stream moving",
            stages[sandbox->stage].too_slow);
    end(sandbox, &err);
}

static void set_timer(struct sandbox *sandbox) {
    bool runs = sandbox->stage == STAGE_COMMAND;
    uint64_t allowed_ms = runs ? sandbox->allowance.wall_ms + sandbox->allowance.grace_ms + SANDBOX_STALL_MS_MAX
                               : SANDBOX_TRANSFER_MS_MAX;
    uint64_t spent_ms = clock_monotonic_ms() - sandbox->stage_began_ms;
    uint64_t left_ms = allowed_ms > spent_ms ? allowed_ms - spent_ms : 0;
    bool fetches = sandbox->stage == STAGE_REQUEST && sandbox->request;
    timer_start(sandbox->timer, runs || fetches || left_ms < SANDBOX_STALL_MS_MAX ? left_ms : SANDBOX_STALL_MS_MAX);
}

static void wake(void *ctx) {
    struct sandbox *sandbox = ctx;
    struct err err;
    while (sandbox->stage < STAGE_COUNT && !call_peer_closed(sandbox->client)) {
        int rc = stages[sandbox->stage].run(sandbox, &err);
        if (rc <= 0) {
            rc < 0 ? end(sandbox, &err) : set_timer(sandbox);
            return;
        }
        call_close(take_ptr(&sandbox->inner), NULL);
        sandbox->stage++;
        sandbox->stage_began_ms = clock_monotonic_ms();
    }
    end(sandbox, NULL);
}

void sandbox_serve(struct hold *hold, struct call *call) {
    struct sandbox *sandbox = mem_new(struct sandbox);
    *sandbox = (struct sandbox){ .hold = hold, .client = call, .stage_began_ms = clock_monotonic_ms() };
    sandbox->timer = timer_new(call_loop(call), on_timer, sandbox);
    hold_watch(hold, wake, sandbox);
    call_watch(call, wake, sandbox);
}
