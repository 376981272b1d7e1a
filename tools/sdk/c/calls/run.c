/* Commands in one request and one answer: SandboxService/Run and ProcessService/Run. */
#include "common/base/text.h"
#include "tools/sdk/c/calls/job.h"
#include "tools/sdk/c/core/member.h"

static void *run(struct bothy *client, enum method_id method, struct job *job, void *request, struct err *err) {
    MEMBER(request, "stdin", ProtobufCBinaryData) =
        bytes_of_slice(slice_of(job->command.stdin_data, job->command.stdin_size));
    if (client_begin(client, method, request, err) < 0) return NULL;
    client_allow(client, job_work_ms(job));
    return client_answer(client, err);
}

/* A request that holds the inputs and nothing else. */
static Bothy__V1__SandboxServiceRunRequest *read_inputs(struct inputs *inputs, struct err *err) {
    const struct method *method = method_get(METHOD_SANDBOX_RUN);
    scoped(buf_free) struct buf packed = { 0 };
    const Bothy__V1__File *file;
    int got;
    while ((got = inputs_next(inputs, &file, err)) > 0) {
        Bothy__V1__SandboxServiceRunRequest part = BOTHY__V1__SANDBOX_SERVICE_RUN_REQUEST__INIT;
        part.n_inputs = 1;
        part.inputs = (Bothy__V1__File **)&file;
        message_pack(&part, &packed);
        if (packed.len <= method->request_bytes_max) continue;
        err_set(err, ERR_TOO_BIG, 0, "the inputs are over %s; use bothy_sandbox_exec, which takes any size",
                text_size(method->request_bytes_max).text);
        return NULL;
    }
    return got < 0 ? NULL : message_unpack(method_request(method), buf_slice(&packed), err);
}

static void *run_in_sandbox(struct bothy *client, const struct bothy_sandbox *sandbox,
                            const struct bothy_command *command, struct err *err) {
    scoped(job_free) struct job job = { 0 };
    Bothy__V1__SandboxServiceRunRequest request = BOTHY__V1__SANDBOX_SERVICE_RUN_REQUEST__INIT;
    if (job_in_sandbox(&job, &request, sandbox, command, err) < 0) return NULL;
    scoped(drop_message) Bothy__V1__SandboxServiceRunRequest *inputs = read_inputs(&job.inputs, err);
    if (!inputs) return NULL;
    request.n_inputs = inputs->n_inputs;
    request.inputs = inputs->inputs;

    scoped(drop_message) Bothy__V1__SandboxServiceRunResponse *response =
        run(client, METHOD_SANDBOX_RUN, &job, &request, err);
    if (!response) return NULL;
    for (size_t i = 0; i < response->n_outputs; i++)
        if (outputs_add(job.outputs, response->outputs[i], err) < 0) return NULL;
    if (outputs_finish(job.outputs, err) < 0) return NULL;
    /* What is missing is what was not written, whatever the sandbox says. */
    Bothy__V1__SandboxServiceRunResponse checked = *response;
    checked.n_outputs = 0;
    outputs_list(job.outputs, true, &checked, "missing_outputs");
    return message_clone(&checked);
}

const struct bothy_result *bothy_sandbox_run(struct bothy *client, const struct bothy_sandbox *sandbox,
                                             const struct bothy_command *command, struct bothy_error *error) {
    struct err err;
    void *response = run_in_sandbox(client, sandbox, command, &err);
    return client_end(client, response ? 0 : -1, &err, error) < 0 ? NULL : job_result(response);
}

const struct bothy_result *bothy_process_run(struct bothy *client, const char *workspace,
                                             const struct bothy_command *command, struct bothy_error *error) {
    scoped(job_free) struct job job = { 0 };
    Bothy__V1__ProcessServiceRunRequest request = BOTHY__V1__PROCESS_SERVICE_RUN_REQUEST__INIT;
    struct err err;
    if (job_in_workspace(&job, &request, workspace, command, &err) < 0) return client_refuse(client, &err, error);
    void *response = run(client, METHOD_PROCESS_RUN, &job, &request, &err);
    return client_end(client, response ? 0 : -1, &err, error) < 0 ? NULL : job_result(response);
}
