/* Runs a task's verification in a fork of the snapshot that its report is about. So it judges exactly the files in the
 * diff, no process of the agent's is there to answer for them, and it changes nothing. */
#include "common/base/clock.h"
#include "scheduler/worker/task/steps.h"
#include "tools/sdk/c/calls/request.h"

#include <sys/param.h>

#define VERIFY_OUTPUT_BYTES_MAX (16 * KIB)
#define EVENT(name) BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_##name
#define VERIFICATION_STATE(name) BOTHY__V1__VERIFICATION_STATE__VERIFICATION_STATE_##name

static char *make_fork(struct job *job, struct pool *pool, struct err *err) {
    const Task *task = job->order->task;
    Bothy__V1__WorkspaceServiceForkRequest *request =
        request_of(pool, METHOD_WORKSPACE_FORK, task->workspace_id, task->report->snapshot);
    const char *labels[] = { pool_keep(pool, mem_printf(TASK_LABEL "=%s", task->id)), NULL };
    const Bothy__V1__WorkspaceServiceForkResponse *response =
        request_set_pairs(pool, request, "labels", labels, NULL, err) < 0
            ? NULL
            : api_call(job, METHOD_WORKSPACE_FORK, request, err);
    if (!response || !response->n_workspaces) return err_prefix(err, "the workspace was not forked"), NULL;
    Bothy__V1__EgressServiceUpdateRequest *update = request_of(pool, METHOD_EGRESS_UPDATE, response->workspaces[0]->id);
    update->policy = task->egress;
    update->change = BOTHY__V1__EGRESS_CHANGE__EGRESS_CHANGE_REPLACE;
    return !task->egress || api_call(job, METHOD_EGRESS_UPDATE, update, err) ? response->workspaces[0]->id : NULL;
}

/* One that does not become ready is for the command to find. */
static void await_services(struct job *job, struct pool *pool, const char *id) {
    struct err ignored;
    const Bothy__V1__ServiceServiceListResponse *page =
        api_call(job, METHOD_SERVICE_LIST, request_of(pool, METHOD_SERVICE_LIST, id), &ignored);
    for (size_t i = 0; page && i < page->n_services; i++) {
        if (page->services[i]->state != BOTHY__V1__SERVICE_STATE__SERVICE_STATE_STARTING) continue;
        Bothy__V1__ServiceServiceStartRequest *request =
            request_of(pool, METHOD_SERVICE_START, id, page->services[i]->name);
        request->wait_ready = true;
        (void)api_exchange(job, &(struct exchange){ METHOD_SERVICE_START, request, .may_be_silent = true }, &ignored);
    }
}

struct run {
    struct buf output;
    Bothy__V1__Exited *exited;
    uint64_t start_ms;
};

static void run_free(struct run *run) {
    buf_free(&run->output);
    message_free(take_ptr(&run->exited));
}

static void begin_run(void *run) {
    run_free(run);
    ((struct run *)run)->start_ms = clock_monotonic_ms();
}

static int take_event(void *ctx, const void *message, struct err *err) {
    struct run *run = ctx;
    const Bothy__V1__ProcessServiceExecResponse *response = message;
    if (response->event_case == EVENT(EXITED) && !run->exited) run->exited = message_clone(response->exited);
    if (response->event_case != EVENT(STDOUT) && response->event_case != EVENT(STDERR)) return 0;
    buf_append(&run->output, slice_of_bytes(response->stdout)); /* The two share their place. */
    buf_consume(&run->output, run->output.len - MIN(run->output.len, VERIFY_OUTPUT_BYTES_MAX));
    return 0;
}

int task_verify(struct job *job, struct err *err) {
    const Task *task = job->order->task;
    scoped(pool_free) struct pool pool = { 0 };
    scoped(run_free) struct run run = { 0 };
    Bothy__V1__ProcessServiceExecRequest request = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT;
    if (!task->report) return err_set(err, ERR_ABORTED, 0, "the task has no report");
    if (!(request.workspace = make_fork(job, &pool, err))) return -1;
    await_services(job, &pool, request.workspace);
    request.shell = task->verify;
    request.timeout = task->verify_timeout;
    if (api_exchange(job, &(struct exchange){ METHOD_PROCESS_EXEC, &request, NULL, take_event, begin_run, &run, true },
                     err) < 0)
        return -1;
    if (!run.exited) return err_set(err, ERR_INTERNAL, 0, "the command ended without a result");
    Google__Protobuf__Duration duration = duration_from_ms(clock_monotonic_ms() - run.start_ms);
    Bothy__V1__TaskVerification verification = BOTHY__V1__TASK_VERIFICATION__INIT;
    verification.state = run.exited->exit_code ? VERIFICATION_STATE(FAILED) : VERIFICATION_STATE(PASSED);
    verification.exit_code = run.exited->exit_code;
    verification.output = bytes_of_slice(buf_slice(&run.output));
    verification.duration = &duration;
    if (run.exited->interruption) verification.message = run.exited->interruption->message;
    if (run.exited->exit_code && run.exited->n_denials && !verification.message[0])
        verification.message = pool_keep(&pool, mem_printf("it could not reach %s: %s", run.exited->denials[0]->host,
                                                           run.exited->denials[0]->message));
    job->findings.verification = job_keep(job, message_clone(&verification));
    return 0;
}
