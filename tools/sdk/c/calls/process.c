/* Commands that outlive their call: ProcessService's Start, List, Read and Signal. */
#include "common/base/text.h"
#include "tools/sdk/c/calls/job.h"

typedef Bothy__V1__ProcessServiceReadResponse ReadResponse;

static const struct bothy_result *describe_exit(struct pool *pool, const Bothy__V1__Exited *exited) {
    if (!exited) return NULL;
    struct bothy_result *result = pool_alloc(pool, 1, sizeof *result);
    *result = job_ending(exited);
    return result;
}

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Process *from = message;
    const char **argv = pool_alloc(pool, from->n_argv + 1, sizeof *argv);
    for (size_t i = 0; i < from->n_argv; i++) argv[i] = pool_keep(pool, text_to_os(from->argv[i]));
    *(struct bothy_process *)item = (struct bothy_process){
        .id = from->id,
        .pid = from->pid,
        .argv = argv,
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .exited = describe_exit(pool, from->exited),
        .stdout_bytes = from->stdout_bytes,
        .stderr_bytes = from->stderr_bytes,
        .stdout_dropped_bytes = from->stdout_dropped_bytes,
        .stderr_dropped_bytes = from->stderr_dropped_bytes,
    };
}

static void describe_started(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ProcessServiceStartResponse *from = message;
    *(struct bothy_process *)item =
        (struct bothy_process){ from->process_id, from->pid, result_strings(pool, NULL, 0) };
}

static const struct result_type process_type = { sizeof(struct bothy_process), describe },
                                started_type = { sizeof(struct bothy_process), describe_started };

const struct bothy_process *bothy_process_start(struct bothy *client, const char *workspace,
                                                const struct bothy_command *command, struct bothy_error *error) {
    scoped(job_free) struct job job = { 0 };
    Bothy__V1__ProcessServiceStartRequest request = BOTHY__V1__PROCESS_SERVICE_START_REQUEST__INIT;
    struct err err;
    if (job_in_workspace(&job, &request, workspace, command, &err) < 0) return client_refuse(client, &err, error);
    if (job.command.stdin_size) {
        err_set(&err, ERR_INVALID_ARGUMENT, 0, "a command that outlives its call has no stdin; upload a file instead");
        return client_refuse(client, &err, error);
    }
    return client_get(client, METHOD_PROCESS_START, &request, &started_type, error);
}

const struct bothy_process_list *bothy_process_list(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error) {
    Bothy__V1__ProcessServiceListRequest request = BOTHY__V1__PROCESS_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_list(client, METHOD_PROCESS_LIST, &request, &process_type, error);
}

/* Takes the response. */
static const struct bothy_output *output_of(ReadResponse *response) {
    struct bothy_output *output = result_new(sizeof *output, response);
    const Bothy__V1__OutputPart *out = message_get_message(response, "stdout");
    const Bothy__V1__OutputPart *part = out ?: message_get_message(response, "stderr");
    if (part)
        *output = (struct bothy_output){ out ? BOTHY_STDOUT : BOTHY_STDERR, part->content.data, part->content.len,
                                         part->offset_bytes, part->dropped_bytes };
    output->data = output->data ?: "";
    output->exited = describe_exit(result_pool(output), message_get_message(response, "exited"));
    return output;
}

static int pass_on(struct bothy *client, bool follow, bothy_output_fn *on_output, void *context, struct err *err) {
    call_finish(client_call(client));
    if (follow) client_allow(client, WORK_UNBOUNDED);
    const ReadResponse *response;
    bool exited = false;
    int got;
    while ((got = client_receive(client, &response, err)) > 0) {
        const struct bothy_output *output = output_of(message_clone(response));
        int stop = output->stream || output->exited ? on_output(context, output) : 0;
        exited |= output->exited != NULL;
        bothy_free(output);
        if (stop) return err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the read");
    }
    if (got < 0 || exited || !follow) return got;
    return err_set(err, ERR_UNAVAILABLE, 0, "the output ended before the command did; read it again");
}

int bothy_process_read(struct bothy *client, const char *workspace, const char *process_id,
                       const struct bothy_read_options *given, bothy_output_fn *on_output, void *context,
                       struct bothy_error *error) {
    struct bothy_read_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_end(client, -1, &err, error);
    Bothy__V1__ProcessServiceReadRequest request = BOTHY__V1__PROCESS_SERVICE_READ_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.process_id = (char *)process_id;
    request.stdout_offset_bytes = options.stdout_offset_bytes;
    request.stderr_offset_bytes = options.stderr_offset_bytes;
    request.follow = options.follow;
    int rc = client_begin(client, METHOD_PROCESS_READ, &request, &err) < 0
                 ? -1
                 : pass_on(client, options.follow, on_output, context, &err);
    return client_end(client, rc, &err, error);
}

static int send_signal(struct bothy *client, const char *workspace, const char *process_id, bool all, int signal,
                       struct bothy_error *error) {
    Bothy__V1__ProcessServiceSignalRequest request = BOTHY__V1__PROCESS_SERVICE_SIGNAL_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.process_id = (char *)process_id;
    request.all = all;
    request.signal = signal;
    return client_tell(client, METHOD_PROCESS_SIGNAL, &request, error);
}

int bothy_process_signal(struct bothy *client, const char *workspace, const char *process_id, int signal,
                         struct bothy_error *error) {
    return send_signal(client, workspace, process_id, false, signal, error);
}

int bothy_process_signal_all(struct bothy *client, const char *workspace, int signal, struct bothy_error *error) {
    return send_signal(client, workspace, NULL, true, signal, error);
}
