/* Commands that outlive their call: ProcessService's unary methods, apart from Run. */
#include "common/base/clock.h"
#include "tools/sdk/c/calls/job.h"
#include "tools/sdk/c/calls/persist.h"

#include <sys/param.h>

#define WRITE_PART_BYTES (512 * KIB)

static void describe_terminal(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Terminal *from = message;
    *(struct bothy_terminal *)item =
        (struct bothy_terminal){ sizeof(struct bothy_terminal), from->columns, from->rows };
}

static const struct result_type terminal_type = { sizeof(struct bothy_terminal), describe_terminal };

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Process *from = message;
    *(struct bothy_process *)item = (struct bothy_process){
        .id = from->id,
        .pid = from->pid,
        .argv = result_os_strings(pool, from->argv, from->n_argv),
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .exited = result_member(pool, from->exited, &exit_type),
        .stdout_bytes = from->stdout_bytes,
        .stderr_bytes = from->stderr_bytes,
        .stdout_dropped_bytes = from->stdout_dropped_bytes,
        .stderr_dropped_bytes = from->stderr_dropped_bytes,
        .kind = result_word(pool, &bothy__v1__process_kind__descriptor, (int)from->kind),
        .service = from->service,
        .terminal = result_member(pool, from->terminal, &terminal_type),
        .stdin_bytes = from->stdin_bytes,
        .stdin_open = from->stdin_open,
    };
}

static void describe_started(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ProcessServiceStartResponse *from = message;
    *(struct bothy_process *)item = (struct bothy_process){ from->process_id, from->pid, result_strings(pool, NULL, 0),
                                                            .kind = "detached", .service = "" };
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
        err_set(&err, ERR_INVALID_ARGUMENT, 0,
                "a started command takes no stdin_data; set open_stdin, then call bothy_process_write");
        return client_refuse(client, &err, error);
    }
    request.open_stdin = job.command.open_stdin;
    return client_get(client, METHOD_PROCESS_START, &request, &started_type, error);
}

static const void *list(struct bothy *client, const char *workspace, bool all, struct bothy_error *error) {
    Bothy__V1__ProcessServiceListRequest request = BOTHY__V1__PROCESS_SERVICE_LIST_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.all = all;
    return client_list(client, METHOD_PROCESS_LIST, &request, &process_type, error);
}

const struct bothy_process_list *bothy_process_list(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error) {
    return list(client, workspace, false, error);
}

const struct bothy_process_list *bothy_process_list_all(struct bothy *client, const char *workspace,
                                                        struct bothy_error *error) {
    return list(client, workspace, true, error);
}

struct waiter {
    struct bothy *client;
    Bothy__V1__ProcessServiceWaitRequest request;
    uint64_t timeout_ms, begun_ms;
    struct attempt attempt;
    Bothy__V1__ProcessServiceWaitResponse *response;
};

static int wait_once(void *ctx, struct err *err) {
    struct waiter *waiter = ctx;
    scoped(pool_free) struct pool pool = { 0 };
    uint64_t asked_ms = clock_monotonic_ms(), spent_ms = asked_ms - waiter->begun_ms;
    if (waiter->timeout_ms)
        waiter->request.timeout =
            request_duration(&pool, spent_ms < waiter->timeout_ms ? waiter->timeout_ms - spent_ms : 1);
    if (client_begin(waiter->client, METHOD_PROCESS_WAIT, &waiter->request, err) < 0) return -1;
    if (waiter->timeout_ms) client_allow(waiter->client, waiter->timeout_ms);
    if ((waiter->response = client_answer(waiter->client, err))) return 0;
    /* No message comes before the answer, so only these show that there is a cluster to come back to. */
    bool lasted = clock_monotonic_ms() - asked_ms >= SOUND_STREAM_MS;
    if (lasted || client_was_refused(waiter->client)) attempt_note(&waiter->attempt, lasted);
    if (err_code(err->reason) != CODE_UNAVAILABLE) waiter->attempt.resumable = false;
    return -1;
}

const struct bothy_waited *bothy_process_wait(struct bothy *client, const char *workspace, const char *process_id,
                                              const struct bothy_wait_options *given, struct bothy_error *error) {
    struct bothy_wait_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    struct waiter waiter = { client, BOTHY__V1__PROCESS_SERVICE_WAIT_REQUEST__INIT, options.timeout_ms,
                             clock_monotonic_ms() };
    waiter.request.workspace = (char *)workspace;
    waiter.request.process_id = (char *)process_id;
    waiter.request.port = options.port;
    waiter.request.output_pattern = request_text(&pool, options.output_pattern);
    if (persist(client, &waiter.attempt, wait_once, &waiter, error) < 0) return NULL;
    struct bothy_waited *waited = result_new(sizeof *waited, waiter.response);
    *waited =
        (struct bothy_waited){ result_member(result_pool(waited), waiter.response->process, &process_type),
                               result_bytes(result_pool(waited), waiter.response->line), waiter.response->line.len };
    return waited;
}

const struct bothy_written *bothy_process_write(struct bothy *client, const char *workspace, const char *process_id,
                                                const struct bothy_input *given, struct bothy_error *error) {
    struct bothy_input input;
    struct err err;
    if (options_read(&input, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__ProcessServiceWriteRequest request = BOTHY__V1__PROCESS_SERVICE_WRITE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.process_id = (char *)process_id;
    for (struct slice rest = slice_of(input.data, input.data_size), part = { 0 };;) {
        slice_take(&rest, MIN(rest.len, WRITE_PART_BYTES), &part);
        request.stdin = bytes_of_slice(part);
        request.close_stdin = input.close_stdin && rest.len == 0;
        Bothy__V1__ProcessServiceWriteResponse *response = client_ask(client, METHOD_PROCESS_WRITE, &request, error);
        if (!response) return NULL;
        struct bothy_written *written = result_new(sizeof *written, response);
        written->stdin_bytes = response->stdin_bytes;
        if (rest.len == 0) return written;
        bothy_free(written);
    }
}

int bothy_process_resize(struct bothy *client, const char *workspace, const char *process_id, uint32_t columns,
                         uint32_t rows, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__ProcessServiceResizeRequest request = BOTHY__V1__PROCESS_SERVICE_RESIZE_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.process_id = (char *)process_id;
    request.terminal = request_terminal(&pool, columns, rows);
    return client_tell(client, METHOD_PROCESS_RESIZE, &request, error);
}

int bothy_process_cancel(struct bothy *client, const char *workspace, const char *process_id,
                         struct bothy_error *error) {
    Bothy__V1__ProcessServiceSignalRequest request = BOTHY__V1__PROCESS_SERVICE_SIGNAL_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.process_id = (char *)process_id;
    request.cancel = true;
    return client_tell(client, METHOD_PROCESS_SIGNAL, &request, error);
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
