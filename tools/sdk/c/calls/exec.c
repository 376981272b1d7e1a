/* Commands as streams: SandboxService/Exec and ProcessService/Exec. Their messages have the same fields, by name, so
 * one engine serves both. */
#include "tools/sdk/c/calls/descriptor.h"
#include "tools/sdk/c/calls/job.h"
#include "tools/sdk/c/core/member.h"

/* As much as the unary calls return. */
#define CAPTURE_BYTES_MAX MIB
#define STDIN_PART_BYTES (64 * KIB)

union request {
    Bothy__V1__SandboxServiceExecRequest sandbox;
    Bothy__V1__ProcessServiceExecRequest process;
};

union summary {
    Bothy__V1__SandboxServiceRunResponse sandbox;
    Bothy__V1__ProcessServiceRunResponse process;
};

struct sink {
    const char *name;
    int fd; /* Or -1. */
    bothy_write_fn *write;
    void *context;
    struct buf captured;
    uint64_t dropped_bytes;
};

struct exec {
    struct bothy *client;
    enum method_id method;
    struct job job;
    bool sending_inputs;
    struct slice stdin_data;
    struct source stdin_source;
    struct sink out, errors;
    char *sandbox_id;
    Bothy__V1__Exited *exited;
};

static void exec_free(struct exec *exec) {
    job_free(&exec->job);
    source_close(&exec->stdin_source);
    buf_free(&exec->out.captured);
    buf_free(&exec->errors.captured);
    free(exec->sandbox_id);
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
    return client_send(exec->client, &request, err);
}

/* 1 if it sent some, 0 if there is none for now, or -1. */
static int send_stdin(struct exec *exec, struct err *err) {
    scoped(buf_free) struct buf read = { 0 };
    struct slice part = { 0 };
    slice_take(&exec->stdin_data, exec->stdin_data.len < STDIN_PART_BYTES ? exec->stdin_data.len : STDIN_PART_BYTES,
               &part);
    if (part.len == 0 && exec->stdin_source.open) {
        if (source_read(&exec->stdin_source, &read, err) < 0) return -1;
        part = buf_slice(&read);
    }
    if (part.len == 0) {
        if (!exec->stdin_source.open) call_finish(client_call(exec->client));
        return 0;
    }
    union request request;
    protobuf_c_message_init(method_request(method_get(exec->method)), &request);
    MEMBER(&request, "stdin", ProtobufCBinaryData) = bytes_of_slice(part);
    return client_send(exec->client, &request, err) < 0 ? -1 : 1;
}

static int send_what_fits(struct exec *exec, struct err *err) {
    struct call *call = client_call(exec->client);
    while (call_has_room(call) && !call_peer_closed(call) && !exec->exited) {
        int sent = !exec->sending_inputs ? send_stdin(exec, err) : send_input(exec, err) < 0 ? -1 : 1;
        if (sent <= 0) return sent;
    }
    return 0;
}

static int deliver(struct exec *exec, struct sink *sink, struct slice bytes, struct err *err) {
    if (bytes.len == 0) return 0;
    if (sink->fd >= 0) return descriptor_write(exec->client, sink->fd, sink->name, bytes, err);
    if (sink->write) {
        if (sink->write(sink->context, bytes.ptr, bytes.len) == 0) return 0;
        return err_set(err, ERR_CANCELED, 0, "the program's callback for %s cancelled the command", sink->name);
    }
    size_t room = CAPTURE_BYTES_MAX - sink->captured.len, kept = bytes.len < room ? bytes.len : room;
    buf_append(&sink->captured, slice_of(bytes.ptr, kept));
    sink->dropped_bytes += bytes.len - kept;
    return 0;
}

/* The member of the response's `event` with that name, if it is the one that is set. */
static const void *event(const void *response, const char *name) {
    const ProtobufCFieldDescriptor *field = member_field(response, name);
    struct field_values values = field ? field_values(response, field) : (struct field_values){ 0 };
    return values.count ? values.first : NULL;
}

static int handle(struct exec *exec, const void *response, struct err *err) {
    const ProtobufCBinaryData *bytes;
    const void *const *message;
    if ((bytes = event(response, "stdout"))) return deliver(exec, &exec->out, slice_of_bytes(*bytes), err);
    if ((bytes = event(response, "stderr"))) return deliver(exec, &exec->errors, slice_of_bytes(*bytes), err);
    if ((message = event(response, "output"))) return outputs_add(exec->job.outputs, *message, err);
    if (event(response, "started") && !exec->sandbox_id) {
        exec->sandbox_id = mem_strdup(message_get_string(response, "sandbox_id"));
        client_allow(exec->client, job_work_ms(&exec->job));
    } else if ((message = event(response, "exited")) && !exec->exited) {
        exec->exited = message_clone(*message);
        client_allow(exec->client, 0);
    }
    return 0;
}

static int converse(struct exec *exec, struct err *err) {
    for (;;) {
        const void *response;
        enum call_event got = client_poll(exec->client, &response, err);
        if (got == CALL_FAILED || (got == CALL_MESSAGE && handle(exec, response, err) < 0)) return -1;
        if (got == CALL_WAIT && (send_what_fits(exec, err) < 0 || client_wait(exec->client, err) < 0)) return -1;
        if (got == CALL_DONE) break;
    }
    if (!exec->exited)
        return err_set(err, ERR_UNAVAILABLE, 0,
                       "the stream ended before the command did, so its outcome is unknown; check the cluster");
    return exec->job.outputs ? outputs_finish(exec->job.outputs, err) : 0;
}

/* What the unary method would have answered. */
static void *summarise(struct exec *exec) {
    union summary summary;
    if (exec->job.outputs) {
        bothy__v1__sandbox_service_run_response__init(&summary.sandbox);
        summary.sandbox.sandbox_id = exec->sandbox_id;
        outputs_list(exec->job.outputs, true, &summary, "missing_outputs");
    } else {
        bothy__v1__process_service_run_response__init(&summary.process);
    }
    MEMBER(&summary, "exit_code", int32_t) = exec->exited->exit_code;
    MEMBER(&summary, "interruption", void *) = exec->exited->interruption;
    MEMBER(&summary, "stdout", ProtobufCBinaryData) = bytes_of_slice(buf_slice(&exec->out.captured));
    MEMBER(&summary, "stderr", ProtobufCBinaryData) = bytes_of_slice(buf_slice(&exec->errors.captured));
    MEMBER(&summary, "stdout_dropped_bytes", uint64_t) = exec->out.dropped_bytes;
    MEMBER(&summary, "stderr_dropped_bytes", uint64_t) = exec->errors.dropped_bytes;
    return message_clone(&summary);
}

static int start(struct exec *exec, const void *request, const struct bothy_streams *given, struct err *err) {
    struct bothy_streams streams;
    if (options_read(&streams, given, err) < 0) return -1;
    exec->out = (struct sink){ .name = "stdout",
                               .fd = streams.use_fds & BOTHY_STDOUT ? streams.stdout_fd : -1,
                               .write = streams.on_stdout,
                               .context = streams.context };
    exec->errors = (struct sink){ .name = "stderr",
                                  .fd = streams.use_fds & BOTHY_STDERR ? streams.stderr_fd : -1,
                                  .write = streams.on_stderr,
                                  .context = streams.context };
    exec->stdin_data = slice_of(exec->job.command.stdin_data ?: "", exec->job.command.stdin_size);
    if (client_begin(exec->client, exec->method, request, err) < 0) return -1;
    struct loop *loop = call_loop(client_call(exec->client));
    return streams.use_fds & BOTHY_STDIN ? source_open(&exec->stdin_source, loop, streams.stdin_fd, err) : 0;
}

static const struct bothy_result *stream(struct exec *exec, const void *request, const struct bothy_streams *streams,
                                         struct bothy_error *error) {
    struct err err;
    int rc = start(exec, request, streams, &err) < 0 ? -1 : converse(exec, &err);
    return client_end(exec->client, rc, &err, error) < 0 || !exec->exited ? NULL : job_result(summarise(exec));
}

const struct bothy_result *bothy_sandbox_exec(struct bothy *client, const struct bothy_sandbox *sandbox,
                                              const struct bothy_command *command, const struct bothy_streams *streams,
                                              struct bothy_error *error) {
    scoped(exec_free) struct exec exec = { .client = client, .method = METHOD_SANDBOX_EXEC };
    Bothy__V1__SandboxServiceExecRequest request = BOTHY__V1__SANDBOX_SERVICE_EXEC_REQUEST__INIT;
    struct err err;
    if (job_in_sandbox(&exec.job, &request, sandbox, command, &err) < 0) return client_refuse(client, &err, error);
    request.more_inputs = exec.sending_inputs = exec.job.inputs.count > 0;
    return stream(&exec, &request, streams, error);
}

const struct bothy_result *bothy_process_exec(struct bothy *client, const char *workspace,
                                              const struct bothy_command *command, const struct bothy_streams *streams,
                                              struct bothy_error *error) {
    scoped(exec_free) struct exec exec = { .client = client, .method = METHOD_PROCESS_EXEC };
    Bothy__V1__ProcessServiceExecRequest request = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT;
    struct err err;
    if (job_in_workspace(&exec.job, &request, workspace, command, &err) < 0) return client_refuse(client, &err, error);
    return stream(&exec, &request, streams, error);
}
