/* Wait: for a command's end, or for a port, a line of its output, or both of those. */
#include "common/base/clock.h"
#include "nodelet/init/describe.h"
#include "nodelet/init/handlers.h"
#include "nodelet/init/init.h"
#include "nodelet/init/probe.h"

#define WAIT_PROBE_DEFAULT_MS 60000
#define WAIT_MS_MAX 86400000

typedef Bothy__V1__ProcessServiceWaitRequest WaitRequest;

struct waiter {
    struct process *process; /* Or NULL. */
    struct port_probe *port; /* NULL once it has accepted. */
    struct line_probe *line; /* Or NULL. */
    enum line_verdict verdict;
    uint64_t timeout_ms, deadline_ms;
};

static bool awaits_end(const WaitRequest *request) { return !request->port && !*request->output_pattern; }

static int begin(struct init *init, struct call *call, struct err *err) {
    const WaitRequest *request = call->request;
    struct waiter *waiter = call->state;
    waiter->timeout_ms = awaits_end(request) ? WAIT_MS_MAX : WAIT_PROBE_DEFAULT_MS;
    if (duration_to_ms(request->timeout, "timeout", &waiter->timeout_ms, err) < 0) return -1;
    if (waiter->timeout_ms > WAIT_MS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`timeout` is at most %d hours; wait again after that",
                       WAIT_MS_MAX / 3600000);
    waiter->deadline_ms = clock_monotonic_ms() + waiter->timeout_ms;
    if (!*request->process_id && (!request->port || *request->output_pattern))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`process_id` is empty; only a wait for a port can do without");
    if (*request->process_id) {
        struct process *process = processes_find(&init->processes, request->process_id, err);
        if (!process) return -1;
        waiter->process = process_hold(process);
    }
    if (request->port && !(waiter->port = port_probe_new(request->port, err))) return -1;
    if (*request->output_pattern && !(waiter->line = line_probe_new(request->output_pattern, err))) return -1;
    return 0;
}

/* An end that is still unexplained is left out: the nodelet then calls again, with a new reading. */
static int answer(struct call *call, const struct waiter *waiter) {
    struct description room;
    Bothy__V1__ProcessServiceWaitResponse response = BOTHY__V1__PROCESS_SERVICE_WAIT_RESPONSE__INIT;
    if (waiter->process) response.process = describe_process(waiter->process, false, &room);
    if (waiter->line) response.line = bytes_of_slice(line_probe_line(waiter->line));
    return call_reply(call, &response);
}

static bool awaits_line(const struct waiter *waiter) { return waiter->line && waiter->verdict != LINE_FOUND; }

/* Completes "before ...". The caller frees it. */
static char *say_awaited(const WaitRequest *request, const struct waiter *waiter) {
    if (awaits_line(waiter)) return mem_printf("a line of output matched \"%.200s\"", request->output_pattern);
    return request->port ? mem_printf("port %u accepted a connection", request->port)
                         : mem_printf("process %s ended", request->process_id);
}

static int give_up(const WaitRequest *request, const struct waiter *waiter, bool ended, struct err *err) {
    scoped(drop_mem) char *awaited = say_awaited(request, waiter);
    if (ended)
        return err_set(err, ERR_PROCESS_ENDED, 0,
                       "process %s ended with exit code %d before %s; its output may say why", request->process_id,
                       waiter->process->ending.exit_code, awaited);
    return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "%.10gs passed before %s; wait again, or give a longer timeout",
                   (double)waiter->timeout_ms / 1000, awaited);
}

static int step(struct init *init, struct call *call, struct err *err) {
    const WaitRequest *request = call->request;
    struct waiter *waiter = call->state;
    bool ended = waiter->process && process_has_ended(waiter->process);
    if (waiter->port) {
        scoped(drop_fd) int fd = port_probe_step(waiter->port);
        if (fd >= 0) port_probe_free(take_ptr(&waiter->port));
    }
    if (awaits_line(waiter))
        waiter->verdict = line_probe_step(waiter->line, process_excerpt(waiter->process), ended, err);
    if (waiter->verdict == LINE_FAILED) return -1;
    if (awaits_end(request) ? ended : !waiter->port && !awaits_line(waiter)) return answer(call, waiter);
    if (ended && (!awaits_line(waiter) || waiter->verdict == LINE_NEVER)) return give_up(request, waiter, true, err);
    return clock_monotonic_ms() >= waiter->deadline_ms ? give_up(request, waiter, false, err) : 0;
}

static void watch(struct call *call, struct poller *poller) {
    struct waiter *waiter = call->state;
    poller_wake_at(poller, waiter->deadline_ms);
    if (waiter->port) port_probe_watch(waiter->port, poller);
    if (awaits_line(waiter)) line_probe_watch(waiter->line, poller);
}

static void end(struct init *init, struct call *call) {
    struct waiter *waiter = call->state;
    process_release(waiter->process);
    port_probe_free(waiter->port);
    line_probe_free(waiter->line);
}

const struct handler wait_handler = {
    .state_bytes = sizeof(struct waiter), .begin = begin, .step = step, .watch = watch, .end = end
};
