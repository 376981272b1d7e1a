#include "tools/sdk/c/calls/job.h"

#include "common/base/text.h"
#include "tools/sdk/c/calls/egress.h"
#include "tools/sdk/c/core/member.h"

/* The API lets no sandbox live longer. */
#define SANDBOX_MS_MAX (UINT64_C(24) * 60 * 60 * 1000)
#define GRACE_MS_DEFAULT 2000

int job_in_sandbox(struct job *job, void *request, const struct bothy_sandbox *given,
                   const struct bothy_command *command, struct err *err) {
    struct bothy_sandbox sandbox;
    struct bothy_container container;
    if (options_read(&sandbox, given, err) < 0 || options_read(&container, sandbox.container, err) < 0 ||
        options_read(&job->command, command, err) < 0 ||
        request_set_container(&job->pool, request, &container, err) < 0 ||
        request_set_command(&job->pool, request, &job->command, container.env, err) < 0)
        return -1;
    if (container.idle || container.retention)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a sandbox neither sleeps nor has snapshots; leave idle and retention NULL");
    MEMBER(request, "writable_inputs", protobuf_c_boolean) = sandbox.writable_inputs;
    job->inputs = (struct inputs){ .transfers = sandbox.inputs, .count = sandbox.input_count };
    if (inputs_check(&job->inputs, err) < 0) return -1;
    if (!(job->outputs = outputs_new(sandbox.outputs, sandbox.output_count, err))) return -1;
    outputs_list(job->outputs, false, request, "outputs");
    return 0;
}

int job_in_workspace(struct job *job, void *request, const char *workspace, const struct bothy_command *command,
                     struct err *err) {
    MEMBER(request, "workspace", const char *) = workspace;
    if (options_read(&job->command, command, err) < 0) return -1;
    return request_set_command(&job->pool, request, &job->command, NULL, err);
}

void job_free(struct job *job) {
    inputs_free(&job->inputs);
    outputs_free(job->outputs);
    pool_free(&job->pool);
}

uint64_t job_work_ms(const struct job *job) {
    uint64_t work_ms = job->command.timeout_ms ?: job->outputs ? SANDBOX_MS_MAX : WORK_UNBOUNDED;
    uint64_t grace_ms = job->command.grace_period_ms ?: GRACE_MS_DEFAULT;
    return work_ms > WORK_UNBOUNDED - grace_ms ? WORK_UNBOUNDED : work_ms + grace_ms;
}

static struct bothy_result job_ending(struct pool *pool, const void *message) {
    static const Bothy__V1__Interruption none = BOTHY__V1__INTERRUPTION__INIT;
    static const char *const nothing[] = { NULL };
    const Bothy__V1__Interruption *interruption = message_get_message(message, "interruption") ?: (const void *)&none;
    return (struct bothy_result){
        .exit_code = MEMBER(message, "exit_code", int32_t),
        .signal = interruption->signal,
        .interruption = interruption->reason,
        .interruption_message = interruption->message,
        .stdout_data = "",
        .stderr_data = "",
        .sandbox_id = message_get_string(message, "sandbox_id"),
        .missing_outputs = nothing,
        .limit_bytes = interruption->limit_bytes,
        .peak_bytes = interruption->peak_bytes,
        .limit_ms = interruption->limit_ms,
        .used_ms = interruption->used_ms,
        .limit_processes = interruption->limit_processes,
        .process_id = "",
        .denials = denials_describe(pool, message),
        .hosts = result_names(pool, message, "hosts"),
    };
}

static void describe_exit(struct pool *pool, const void *message, const void *response, void *item) {
    *(struct bothy_result *)item = job_ending(pool, message);
}

const struct result_type exit_type = { sizeof(struct bothy_result), describe_exit };

struct bothy_result *job_result(void *response) {
    struct bothy_result *result = result_new(sizeof *result, response);
    struct pool *pool = result_pool(result);
    ProtobufCBinaryData out = MEMBER(response, "stdout", ProtobufCBinaryData);
    ProtobufCBinaryData errors = MEMBER(response, "stderr", ProtobufCBinaryData);
    const Bothy__V1__SandboxServiceRunResponse *sandbox = member_field(response, "missing_outputs") ? response : NULL;
    *result = job_ending(pool, response);
    result->stdout_data = result_bytes(pool, out);
    result->stderr_data = result_bytes(pool, errors);
    result->stdout_size = out.len;
    result->stderr_size = errors.len;
    result->stdout_dropped_bytes = MEMBER(response, "stdout_dropped_bytes", uint64_t);
    result->stderr_dropped_bytes = MEMBER(response, "stderr_dropped_bytes", uint64_t);
    if (sandbox)
        result->missing_outputs = result_os_strings(pool, sandbox->missing_outputs, sandbox->n_missing_outputs);
    return result;
}
