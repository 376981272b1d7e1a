/* Commands as streams: both Exec methods, and ProcessService/Attach, which also takes up an Exec that broke. Their
 * messages have the same fields, by name, so one engine serves all three. */
#include "common/base/text.h"
#include "tools/sdk/c/calls/content.h"
#include "tools/sdk/c/calls/feed.h"
#include "tools/sdk/c/calls/job.h"
#include "tools/sdk/c/calls/outlet.h"
#include "tools/sdk/c/calls/persist.h"
#include "tools/sdk/c/core/member.h"

#include <sys/param.h>

/* How long the API keeps a command after a break inside the cluster. */
#define CLUSTER_BREAK_MS 60000
/* The wait for each step of cancelling a command, which would otherwise last out its resume window. */
#define CANCEL_WAIT_MS 2000

union summary {
    Bothy__V1__SandboxServiceRunResponse sandbox;
    Bothy__V1__ProcessServiceRunResponse process;
};

struct exec {
    struct bothy *client;
    enum method_id method; /* Of the first call. Any later one is Attach. */
    const void *request;
    const char *workspace;
    struct job job;
    struct bothy_streams streams;
    struct feed feed;
    struct outlet out, errors;
    struct attempt attempt;
    unsigned call_count;
    uint64_t input_bytes, input_total_bytes, output_bytes; /* For progress. */
    bool sending_inputs;
    bool awaiting_attached; /* Nothing may be sent before it is known where the input goes on. */
    char *sandbox_id, *process_id;
    Bothy__V1__Exited *exited;
};

static void exec_free(struct exec *exec) {
    job_free(&exec->job);
    feed_free(&exec->feed);
    outlet_free(&exec->out);
    outlet_free(&exec->errors);
    free(exec->sandbox_id);
    free(exec->process_id);
    message_free(exec->exited);
}

static int send_input(struct exec *exec, struct err *err) {
    const Bothy__V1__File *file = NULL;
    int got = inputs_next(&exec->job.inputs, &file, err);
    if (got < 0) return -1;
    Bothy__V1__SandboxServiceExecRequest request = BOTHY__V1__SANDBOX_SERVICE_EXEC_REQUEST__INIT;
    request.n_inputs = (size_t)got;
    request.inputs = (Bothy__V1__File **)&file;
    request.more_inputs = exec->sending_inputs = got;
    exec->input_bytes += got ? file->content.len : 0;
    client_report_progress(exec->client, exec->input_bytes, got ? exec->input_total_bytes : exec->input_bytes);
    return client_send(exec->client, &request, err);
}

static int send_what_fits(struct exec *exec, struct err *err) {
    struct call *call = client_call(exec->client);
    if (exec->exited || exec->awaiting_attached) return 0;
    while (exec->sending_inputs && call_has_room(call) && !call_peer_closed(call))
        if (send_input(exec, err) < 0) return -1;
    return exec->sending_inputs ? 0 : feed_send(&exec->feed, err);
}

static void note_started(struct exec *exec, const void *response, const Bothy__V1__Started *started) {
    exec->sandbox_id = mem_strdup(message_get_string(response, "sandbox_id"));
    client_allow(exec->client, job_work_ms(&exec->job));
    if (exec->method == METHOD_SANDBOX_EXEC || !started->process_id[0]) return;
    exec->process_id = mem_strdup(started->process_id);
    attempt_note(&exec->attempt, true);
}

static int announce(const struct exec *exec, const Bothy__V1__Started *started, struct err *err) {
    if (!exec->process_id || !exec->streams.on_started) return 0;
    return result_handed(NULL, exec->streams.on_started(exec->streams.context, exec->process_id, started->pid), err);
}

static int note_attached(struct exec *exec, const Bothy__V1__Process *process, struct err *err) {
    bool first = !exec->attempt.resumable;
    exec->awaiting_attached = false;
    attempt_note(&exec->attempt, false);
    client_allow(exec->client, job_work_ms(&exec->job));
    return feed_resume(&exec->feed, process, first, err);
}

static int take_output(struct exec *exec, const Bothy__V1__File *file, struct err *err) {
    if (file->content.len) client_report_progress(exec->client, exec->output_bytes += file->content.len, 0);
    return outputs_add(exec->job.outputs, file, err);
}

static int handle(struct exec *exec, const void *response, struct err *err) {
    int taken = outlet_take(&exec->out, response, err) ?: outlet_take(&exec->errors, response, err);
    exec->attempt.worked |= taken > 0;
    if (taken) return taken;
    const void *event;
    if ((event = message_get_message(response, "output"))) return take_output(exec, event, err);
    if ((event = message_get_message(response, "attached")) && exec->awaiting_attached)
        return note_attached(exec, event, err);
    if ((event = message_get_message(response, "started")) && !exec->sandbox_id) {
        note_started(exec, response, event);
        return announce(exec, event, err);
    }
    if ((event = message_get_message(response, "exited")) && !exec->exited) {
        exec->exited = message_clone(event);
        call_finish(client_call(exec->client)); /* Not before, so that signals can follow the end of stdin. */
        client_allow(exec->client, 0);
    }
    return 0;
}

static int converse(struct exec *exec, struct err *err) {
    for (;;) {
        const void *response;
        enum call_event got = client_poll(exec->client, &response, err);
        if (got == CALL_DONE) break;
        /* Only a sandbox has more to say after the exit. */
        if (got == CALL_FAILED) return exec->exited && !exec->job.outputs ? 0 : -1;
        if (got == CALL_MESSAGE) {
            if (handle(exec, response, err) < 0) return -1;
            continue;
        }
        if (send_what_fits(exec, err) < 0) return -1;
        if (exec->feed.detaching && call_backlog_bytes(client_call(exec->client)) == 0) return 0;
        if (client_wait(exec->client, err) < 0) return -1;
    }
    if (!exec->exited)
        return err_set(err, ERR_UNAVAILABLE, 0,
                       "the stream ended before the command did, so its outcome is unknown; check the cluster");
    return exec->job.outputs ? outputs_finish(exec->job.outputs, err) : 0;
}

static int begin(struct exec *exec, struct err *err) {
    if (!exec->process_id) return client_begin(exec->client, exec->method, exec->request, err);
    Bothy__V1__ProcessServiceAttachRequest request = BOTHY__V1__PROCESS_SERVICE_ATTACH_REQUEST__INIT;
    request.workspace = (char *)exec->workspace;
    request.process_id = exec->process_id;
    request.stdout_offset_bytes = exec->out.offset_bytes;
    request.stderr_offset_bytes = exec->errors.offset_bytes;
    exec->awaiting_attached = true;
    return client_begin(exec->client, METHOD_PROCESS_ATTACH, &request, err);
}

/* The command may have started just as the call was cancelled, and only its id can end it. */
static void await_process_id(struct exec *exec) {
    const void *response;
    struct err ignored;
    client_hurry(exec->client, CANCEL_WAIT_MS);
    if (client_receive(exec->client, &response, &ignored) <= 0) return;
    const Bothy__V1__Started *started = message_get_message(response, "started");
    if (started) note_started(exec, response, started);
}

static int call_once(void *ctx, struct err *err) {
    struct exec *exec = ctx;
    if (begin(exec, err) < 0) return -1;
    bool opens_stdin = exec->call_count++ == 0 && exec->streams.use_fds & BOTHY_STDIN;
    struct loop *loop = call_loop(client_call(exec->client));
    if (opens_stdin && source_open(&exec->feed.source, loop, exec->streams.stdin_fd, "stdin", err) < 0) return -1;
    if (converse(exec, err) == 0) return 0;
    if (exec->method == METHOD_PROCESS_EXEC && !exec->sandbox_id && exec->job.command.resume_window_ms &&
        err_code(err->reason) != CODE_DEADLINE_EXCEEDED)
        await_process_id(exec);
    return -1;
}

/* To hang up ends a command only if it has no resume window, and the call was not broken. */
static void cancel_command(struct exec *exec, const struct bothy_error *failure) {
    bool hung_up = !exec->job.command.resume_window_ms && exec->call_count == 1 && exec->attempt.heard_ms;
    if (!exec->process_id || exec->exited || hung_up) return;
    if (failure->code == CODE_UNAVAILABLE || failure->code == CODE_ABORTED)
        return; /* Out of reach, or another's now. */
    Bothy__V1__ProcessServiceSignalRequest request = BOTHY__V1__PROCESS_SERVICE_SIGNAL_REQUEST__INIT;
    request.workspace = (char *)exec->workspace;
    request.process_id = exec->process_id;
    request.cancel = true;
    struct err ignored;
    if (client_begin(exec->client, METHOD_PROCESS_SIGNAL, &request, &ignored) == 0) {
        client_hurry(exec->client, CANCEL_WAIT_MS);
        message_free(client_answer(exec->client, &ignored));
    }
    client_end(exec->client, 0, NULL, NULL);
}

/* What the unary method would have answered. */
static const struct bothy_result *summarise(struct exec *exec) {
    union summary summary;
    if (exec->job.outputs) {
        bothy__v1__sandbox_service_run_response__init(&summary.sandbox);
        summary.sandbox.sandbox_id = exec->sandbox_id;
        outputs_list(exec->job.outputs, true, &summary, "missing_outputs");
    } else {
        bothy__v1__process_service_run_response__init(&summary.process);
    }
    MEMBER(&summary, "exit_code", int32_t) = exec->exited ? exec->exited->exit_code : -1;
    MEMBER(&summary, "interruption", void *) = exec->exited ? exec->exited->interruption : NULL;
    if (exec->exited) member_set_list(&summary, "denials", exec->exited->denials, exec->exited->n_denials);
    MEMBER(&summary, "stdout", ProtobufCBinaryData) = bytes_of_slice(buf_slice(&exec->out.captured));
    MEMBER(&summary, "stderr", ProtobufCBinaryData) = bytes_of_slice(buf_slice(&exec->errors.captured));
    MEMBER(&summary, "stdout_dropped_bytes", uint64_t) = exec->out.dropped_bytes;
    MEMBER(&summary, "stderr_dropped_bytes", uint64_t) = exec->errors.dropped_bytes;
    struct bothy_result *result = job_result(message_clone(&summary));
    if (exec->process_id) result->process_id = pool_keep(result_pool(result), take_ptr(&exec->process_id));
    result->detached = !exec->exited;
    return result;
}

static int prepare(struct exec *exec, const struct bothy_streams *streams, struct err *err) {
    exec->feed =
        (struct feed){ .client = exec->client, .close_at_end = true, .resumable = exec->method != METHOD_SANDBOX_EXEC };
    if (options_read(&exec->streams, streams, err) < 0) return -1;
    exec->out = outlet_make(exec->client, &exec->streams, BOTHY_STDOUT);
    exec->errors = outlet_make(exec->client, &exec->streams, BOTHY_STDERR);
    return 0;
}

static const struct bothy_result *stream(struct exec *exec, struct bothy_error *error) {
    exec->feed.data = slice_of(exec->job.command.stdin_data ?: "", exec->job.command.stdin_size);
    struct bothy_error failure;
    if (persist(exec->client, &exec->attempt, call_once, exec, &failure) == 0) return summarise(exec);
    if (exec->method == METHOD_PROCESS_EXEC) cancel_command(exec, &failure);
    if (exec->call_count > 1 && exec->awaiting_attached && failure.code != CODE_CANCELED) {
        scoped(drop_mem) char *text = mem_printf(
            "the stream of command %.64s broke and could not be taken up again, so its outcome is unknown: %s",
            exec->process_id, failure.message);
        text_copy(failure.message, text);
        text_make_printable(failure.message);
    }
    if (error) *error = failure;
    return NULL;
}

const struct bothy_result *bothy_sandbox_exec(struct bothy *client, const struct bothy_sandbox *sandbox,
                                              const struct bothy_command *command, const struct bothy_streams *streams,
                                              struct bothy_error *error) {
    Bothy__V1__SandboxServiceExecRequest request = BOTHY__V1__SANDBOX_SERVICE_EXEC_REQUEST__INIT;
    scoped(exec_free) struct exec exec = { client, METHOD_SANDBOX_EXEC, &request };
    struct err err;
    if (prepare(&exec, streams, &err) < 0 || job_in_sandbox(&exec.job, &request, sandbox, command, &err) < 0)
        return client_refuse(client, &err, error);
    request.more_inputs = exec.sending_inputs = exec.job.inputs.count > 0;
    for (size_t i = 0; i < exec.job.inputs.count; i++)
        exec.input_total_bytes += content_measure(client, exec.job.inputs.transfers[i].local);
    return stream(&exec, error);
}

const struct bothy_result *bothy_process_exec(struct bothy *client, const char *workspace,
                                              const struct bothy_command *command, const struct bothy_streams *streams,
                                              struct bothy_error *error) {
    Bothy__V1__ProcessServiceExecRequest request = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT;
    scoped(exec_free) struct exec exec = { client, METHOD_PROCESS_EXEC, &request, workspace };
    struct err err;
    if (prepare(&exec, streams, &err) < 0 || job_in_workspace(&exec.job, &request, workspace, command, &err) < 0)
        return client_refuse(client, &err, error);
    uint64_t window_ms = exec.job.command.resume_window_ms;
    request.resume_window = request_duration(&exec.job.pool, window_ms);
    exec.attempt.patience_ms = MAX(window_ms, MIN(client_timeout_ms(client), CLUSTER_BREAK_MS));
    return stream(&exec, error);
}

const struct bothy_result *bothy_process_attach(struct bothy *client, const char *workspace, const char *process_id,
                                                const struct bothy_attach_options *given,
                                                const struct bothy_streams *streams, struct bothy_error *error) {
    scoped(exec_free) struct exec exec = { client, METHOD_PROCESS_ATTACH, .workspace = workspace,
                                           .process_id = mem_strdup(process_id ?: "") };
    struct bothy_attach_options options;
    struct err err;
    if (prepare(&exec, streams, &err) < 0 || options_read(&options, given, &err) < 0)
        return client_refuse(client, &err, error);
    exec.out.offset_bytes = options.stdout_offset_bytes;
    exec.errors.offset_bytes = options.stderr_offset_bytes;
    exec.feed.close_at_end = options.close_stdin;
    exec.feed.detach_key = options.detach_key;
    return stream(&exec, error);
}
