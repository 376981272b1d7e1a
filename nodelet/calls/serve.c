#include "nodelet/calls/serve.h"

#include "nodelet/calls/archive.h"
#include "nodelet/calls/attend.h"
#include "nodelet/calls/collect.h"
#include "nodelet/calls/control.h"
#include "nodelet/calls/dial.h"
#include "nodelet/calls/manner.h"
#include "nodelet/calls/relay.h"
#include "nodelet/calls/removal.h"
#include "nodelet/calls/sandbox.h"
#include "nodelet/calls/snapshot.h"

static void relay_to_workspace(struct served *served, struct call *call, size_t kept_bytes_max) {
    struct err err;
    struct relay_options options = { .kept_bytes_max = kept_bytes_max };
    struct hold *hold = hold_new(served->workspaces, call_header(call), &err);
    if (hold && ticket_take(served->lines, hold, &options.ticket, &err) == 0) return relay_serve(hold, call, options);
    if (hold) hold_release(hold);
    call_close(call, &err);
}

static void serve_process_run(struct served *served, struct call *call) {
    relay_to_workspace(served, collect_serve(call, METHOD_PROCESS_EXEC), 2 * COLLECT_STREAM_BYTES_MAX);
}

static void relay_removal(struct served *served, struct call *call) { relay_to_workspace(served, call, 0); }

static void serve_file_remove(struct served *served, struct call *call) { removal_serve(served, call, relay_removal); }

static void serve_sandbox_exec(struct served *served, struct call *call) {
    struct err err;
    struct hold *hold = hold_new_sandbox(served->workspaces, call_header(call)->grant, &err);
    hold ? sandbox_serve(hold, call) : call_close(call, &err);
}

static void serve_sandbox_run(struct served *served, struct call *call) {
    serve_sandbox_exec(served, collect_serve(call, METHOD_SANDBOX_EXEC));
}

static void serve_archive(struct served *served, struct call *call) {
    struct err err;
    struct hold *hold = hold_new(served->workspaces, call_header(call), &err);
    hold ? archive_serve(&served->turns, hold, call) : call_close(call, &err);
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

/* The methods that the nodelet answers itself, each with one of these three. Those that init answers are in manner.c.
 */
static const struct route {
    void (*serve)(struct served *served, struct call *call);
    /* Takes a new hold on the header's workspace, and the server's end. */
    void (*held)(struct hold *hold, struct call *call);
    call_handler_fn *handle; /* Its context is the workspaces. */
} routes[METHOD_COUNT] = {
    [METHOD_SANDBOX_RUN] = { .serve = serve_sandbox_run },
    [METHOD_SANDBOX_EXEC] = { .serve = serve_sandbox_exec },

    [METHOD_PROCESS_RUN] = { .serve = serve_process_run },
    [METHOD_FILE_REMOVE] = { .serve = serve_file_remove },

    [METHOD_SNAPSHOT_CREATE] = { .handle = snapshot_handle_create },
    [METHOD_SNAPSHOT_LIST] = { .handle = snapshot_handle_list },
    [METHOD_SNAPSHOT_DELETE] = { .handle = snapshot_handle_delete },
    [METHOD_SNAPSHOT_RESTORE] = { .handle = snapshot_handle_restore },
    [METHOD_SNAPSHOT_DIFF] = { .serve = serve_archive },
    [METHOD_SNAPSHOT_EXPORT] = { .serve = serve_archive },
    [METHOD_SNAPSHOT_IMPORT] = { .serve = serve_archive },

    [METHOD_WORKSPACE_START] = { .held = control_serve },
    [METHOD_WORKSPACE_STOP] = { .held = control_serve },
    [METHOD_WORKSPACE_SLEEP] = { .held = control_serve },

    [METHOD_WORKSPACE_SAVE] = { .held = control_serve },
    [METHOD_PORT_FORWARD] = { .held = dial_serve },
    [METHOD_PROXY_ATTEND] = { .serve = attend_serve },
    [METHOD_PROXY_DIAL] = { .held = dial_serve },
    [METHOD_PROXY_REPORT] = { .handle = on_traffic },
};

static void serve_held(struct served *served, const struct route *route, struct call *call) {
    struct err err;
    struct hold *hold = hold_new(served->workspaces, call_header(call), &err);
    hold ? route->held(hold, call) : call_close(call, &err);
}

void serve_call(void *ctx, struct call *call) {
    struct served *served = ctx;
    const struct method *method = call_method(call);
    const struct route *route = &routes[method->id];
    if (route->serve)
        route->serve(served, call);
    else if (route->held)
        serve_held(served, route, call);
    else if (route->handle)
        call_await_request(call, route->handle, served->workspaces);
    else if (manner_of(method->id))
        relay_to_workspace(served, call, 0);
    else
        call_refuse(call, ERR_UNIMPLEMENTED, "this node does not answer %s; upgrade it", method_name(method).text);
}
