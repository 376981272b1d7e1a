#include "nodelet/calls/serve.h"

#include "nodelet/calls/collect.h"
#include "nodelet/calls/dial.h"
#include "nodelet/calls/relay.h"
#include "nodelet/calls/sandbox.h"

static void serve_dial(struct workspaces *set, struct call *call) {
    struct err err;
    struct hold *hold = hold_new(set, call_header(call), &err);
    hold ? dial_serve(hold, call) : call_close(call, &err);
}

static void serve_workspace(const struct served *served, struct call *call, size_t kept_bytes_max) {
    struct err err;
    struct relay_options options = { .kept_bytes_max = kept_bytes_max };
    struct hold *hold = hold_new(served->workspaces, call_header(call), &err);
    if (hold && ticket_take(served->lines, hold, &options.ticket, &err) == 0) return relay_serve(hold, call, options);
    if (hold) hold_release(hold);
    call_close(call, &err);
}

static void serve_sandbox(struct workspaces *set, struct call *call) {
    struct err err;
    struct hold *hold = hold_new_sandbox(set, call_header(call)->grant, &err);
    hold ? sandbox_serve(hold, call) : call_close(call, &err);
}

static void on_traffic(void *set, struct call *call, const void *message) {
    const Bothy__Internal__V1__ProxyServiceReportTrafficRequest *request = message;
    for (size_t i = 0; i < request->n_traffic; i++) {
        const Bothy__Internal__V1__Traffic *traffic = request->traffic[i];
        workspaces_count_traffic(set, traffic->workspace_id, traffic->ingress_bytes, traffic->egress_bytes);
    }
    Bothy__Internal__V1__ProxyServiceReportTrafficResponse response =
        BOTHY__INTERNAL__V1__PROXY_SERVICE_REPORT_TRAFFIC_RESPONSE__INIT;
    call_reply(call, &response);
}

void serve_call(void *served, struct call *call) {
    struct workspaces *workspaces = ((struct served *)served)->workspaces;
    static call_handler_fn *const handlers[METHOD_COUNT] = { [METHOD_PROXY_REPORT] = on_traffic };
    switch (call_method(call)->id) {
    case METHOD_SANDBOX_RUN: serve_sandbox(workspaces, collect_serve(call, METHOD_SANDBOX_EXEC)); break;
    case METHOD_SANDBOX_EXEC: serve_sandbox(workspaces, call); break;
    case METHOD_PROCESS_RUN:
        serve_workspace(served, collect_serve(call, METHOD_PROCESS_EXEC), 2 * COLLECT_STREAM_BYTES_MAX);
        break;
    case METHOD_PROCESS_EXEC:
    case METHOD_PROCESS_START:
    case METHOD_PROCESS_LIST:
    case METHOD_PROCESS_READ:
    case METHOD_PROCESS_SIGNAL:
    case METHOD_FILE_UPLOAD:
    case METHOD_FILE_DOWNLOAD: serve_workspace(served, call, 0); break;
    case METHOD_PROXY_DIAL: serve_dial(workspaces, call); break;
    default: call_dispatch(call, handlers, workspaces);
    }
}
