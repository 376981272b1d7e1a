#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/lifecycle.h"

#include <stdio.h>

typedef Bothy__Internal__V1__PortListing PortListing;

struct route_context {
    const char *workspace_id, *domain;
};

static void *describe(const void *value, const void *ctx) {
    const PortListing *port = value;
    const struct route_context *context = ctx;
    scoped(drop_mem) char *url = mem_printf("https://%u-%s.%s", port->port, context->workspace_id, context->domain);
    Bothy__V1__Route route = BOTHY__V1__ROUTE__INIT;
    route.url = url;
    route.workspace_id = (char *)context->workspace_id;
    route.port = port->port;
    route.public_ = port->public_;
    return message_clone(&route);
}

static struct route_context context_of(const struct scheduler *scheduler, const struct workspace *workspace) {
    return (struct route_context){ workspace->stored->placement->id, scheduler->settings->workspace_domain };
}

/* Stores the workspace with `port` replaced by `with`, which may be NULL. */
static int replace_port(struct state *state, const struct workspace *workspace, uint32_t port, PortListing *with,
                        struct err *err) {
    const StoredWorkspace *old = workspace->stored;
    if (port < 1 || port > UINT16_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%u is not a port; give one from 1 to 65535", port);
    PortListing *ports[PORTS_MAX + 1];
    size_t count = 0, i = 0;
    while (i < old->n_ports && old->ports[i]->port < port) ports[count++] = old->ports[i++];
    bool exposed = i < old->n_ports && old->ports[i]->port == port;
    if (with) ports[count++] = with;
    for (i += exposed; i < old->n_ports; i++) ports[count++] = old->ports[i];
    if (!with && !exposed)
        return err_set(err, ERR_ROUTE_NOT_FOUND, 0, "port %u of %s is not exposed; `bothy get %s` lists those that are",
                       port, old->placement->name, old->placement->name);
    if (count > PORTS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a workspace can expose %d ports; withdraw one first",
                       PORTS_MAX);
    StoredWorkspace stored = *old;
    stored.n_ports = count;
    stored.ports = ports;
    Event event = lifecycle_event(old->placement, with ? "route.created" : "route.deleted");
    event.port = port;
    event.reason = !with ? "" : with->public_ ? "PUBLIC" : "PRIVATE";
    if (!message_equal(&stored, old)) state_emit(state, event);
    state_put(state, KIND_WORKSPACE, &stored);
    return 0;
}

void api_route_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__RouteServiceCreateRequest *request = message;
    PortListing port = BOTHY__INTERNAL__V1__PORT_LISTING__INIT;
    port.port = request->port;
    port.public_ = request->public_;
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace || replace_port(&scheduler->state, workspace, port.port, &port, &err) < 0)
        return call_close(call, &err);
    struct route_context context = context_of(scheduler, workspace);
    Bothy__V1__RouteServiceCreateResponse response = BOTHY__V1__ROUTE_SERVICE_CREATE_RESPONSE__INIT;
    response.route = describe(&port, &context);
    waiter_reply_when_saved(scheduler, call, &response);
    message_free(response.route);
}

void api_route_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__RouteServiceDeleteRequest *request = message;
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace || replace_port(&scheduler->state, workspace, request->port, NULL, &err) < 0)
        return call_close(call, &err);
    Bothy__V1__RouteServiceDeleteResponse response = BOTHY__V1__ROUTE_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_route_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__RouteServiceListRequest *request = message;
    struct err err;
    struct workspace *workspace = state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    struct map ports = { 0 };
    for (size_t i = 0; i < workspace->stored->n_ports; i++) {
        char key[12];
        (void)snprintf(key, sizeof key, "%05u", workspace->stored->ports[i]->port);
        map_put(&ports, key, workspace->stored->ports[i]);
    }
    struct route_context context = context_of(scheduler, workspace);
    page_reply(call, request, &ports, "", describe, &context);
    map_clear(&ports, NULL);
}
