#include "scheduler/state/route.h"

#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/proof.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/access.h"

#include <stdio.h>

typedef Bothy__V1__RouteServiceCreateRequest CreateRequest;

char *api_route_url(const struct scheduler *scheduler, const char *label) {
    const char *domain = scheduler->settings->workspace_domain;
    if (route_is_domain(label)) return mem_printf("https://%s%s", label, domain + strcspn(domain, ":"));
    return mem_printf("https://%s.%s", label, domain);
}

/* `workspace` is NULL for a name that leads nowhere. */
static void *describe(const struct scheduler *scheduler, const struct workspace *workspace, const char *name,
                      const PortListing *port) {
    scoped(drop_mem) char *url =
        api_route_url(scheduler, name[0] ? name : route_automatic_label(workspace, port->port).text);
    Bothy__V1__Route route = BOTHY__V1__ROUTE__INIT;
    route.url = url;
    route.name = (char *)name;
    const StoredName *held = state_get(&scheduler->state, KIND_NAME, name);
    if (held) route.environment = held->environment;
    if (workspace) {
        route.workspace = workspace->stored->placement->name;
        route.workspace_id = workspace->stored->placement->id;
        route.port = port->port;
        route.every_port = !port->port;
        route.public_ = port->public_;
        route.host_header = port->host_header;
        route.protocol = port->protocol;
    }
    return message_clone(&route);
}

static int read_name(const struct scheduler *scheduler, const char *typed, struct route_label *ret_name,
                     struct err *err) {
    ret_name->text[0] = '\0';
    return typed[0] ? route_read_name(typed, scheduler->settings->workspace_domain, ret_name, err) : 0;
}

/* ---- Create ---- */

struct order {
    struct workspace *workspace;
    struct route_label name;
    PortListing port;
};

/* Again after a look-up, during which anything may have changed. */
static int read_order(struct scheduler *scheduler, const CallHeader *caller, const CreateRequest *request,
                      struct order *order, struct err *err) {
    if (!access_callers_token(&scheduler->state, caller, err) ||
        !(order->workspace = state_find_workspace(&scheduler->state, caller, request->workspace, err)))
        return -1;
    return route_read_settings(request, &order->port, err) < 0 ? -1
                                                               : read_name(scheduler, request->name, &order->name, err);
}

static void create(struct scheduler *scheduler, struct call *call, const void *request, struct proofs proofs,
                   const struct err *failure) {
    struct state *state = &scheduler->state;
    const CallHeader *caller = call_header(call);
    struct order order;
    struct err err;
    if (failure || read_order(scheduler, caller, request, &order, &err) < 0) return call_close(call, failure ?: &err);
    const char *name = order.name.text;
    int replaced = name[0] ? route_set_name(state, caller, order.workspace, name, &order.port, proofs, &err)
                           : route_set_port(state, order.workspace, &order.port, &err);
    if (replaced < 0 && err.reason == ERR_DOMAIN_NOT_PROVED)
        err_set(&err, err.reason, 0, "%s; add a TXT record " PROOF_PREFIX "%s with the value %s, and try again",
                err.text, name, proof_value(scheduler, caller->tenant).text);
    if (replaced < 0) return call_close(call, &err);
    Bothy__V1__RouteServiceCreateResponse response = BOTHY__V1__ROUTE_SERVICE_CREATE_RESPONSE__INIT;
    response.route = describe(scheduler, order.workspace, name, &order.port);
    /* An edge asks before it refuses a route that it lacks, so a new one need not wait for it. */
    (replaced ? waiter_reply_when_saved : waiter_reply_unconfirmed)(scheduler, call, &response);
    message_free(response.route);
}

void api_route_create(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct order order;
    struct err err;
    if (read_order(scheduler, call_header(call), request, &order, &err) < 0) return call_close(call, &err);
    const StoredName *held = state_get(&scheduler->state, KIND_NAME, order.name.text);
    if (route_is_domain(order.name.text) && !(held && text_equal(held->tenant, call_header(call)->tenant)))
        proof_look_up(scheduler, call, request, order.name.text, create);
    else
        create(scheduler, call, request, (struct proofs){ 0 }, NULL);
}

void api_route_get_proof(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__RouteServiceGetProofRequest *request = message;
    struct route_label domain;
    struct err err;
    if (read_name(scheduler, request->domain, &domain, &err) < 0) return call_close(call, &err);
    if (!route_is_domain(domain.text))
        return call_refuse(call, ERR_INVALID_ARGUMENT, "only a domain needs a proof; give one like app.example.com");
    scoped(drop_mem) char *name = mem_printf(PROOF_PREFIX "%s", domain.text);
    struct proof_value value = proof_value(scheduler, call_header(call)->tenant);
    Bothy__V1__RouteServiceGetProofResponse response = BOTHY__V1__ROUTE_SERVICE_GET_PROOF_RESPONSE__INIT;
    response.record_name = name;
    response.record_value = value.text;
    call_reply(call, &response);
}

/* ---- Delete ---- */

static int delete_route(struct scheduler *scheduler, const CallHeader *caller,
                        const Bothy__V1__RouteServiceDeleteRequest *request, struct err *err) {
    struct state *state = &scheduler->state;
    struct route_label name, found;
    if (read_name(scheduler, request->name, &name, err) < 0) return -1;
    if (name.text[0] && !request->workspace[0])
        return route_delete_name(state, caller, name.text, request->release, err);
    const struct workspace *workspace = state_find_workspace(state, caller, request->workspace, err);
    if (!workspace) return -1;
    if (!name.text[0] && request->every_port && !request->port) return route_delete_every_port(state, workspace, err);
    if (!name.text[0]) return route_delete_port(state, workspace, request->port, err);
    if (route_find(state, workspace, name.text, 0, &found, err) < 0) return -1;
    return route_delete_name(state, caller, name.text, request->release, err);
}

void api_route_delete(void *scheduler, struct call *call, const void *request) {
    struct err err;
    if (delete_route(scheduler, call_header(call), request, &err) < 0) return call_close(call, &err);
    Bothy__V1__RouteServiceDeleteResponse response = BOTHY__V1__ROUTE_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}

/* ---- List ---- */

struct listing {
    const struct scheduler *scheduler;
    const CallHeader *caller;
    const struct workspace *workspace; /* NULL for the tenant's names. */
};

static void *describe_listed(const void *value, const void *ctx) {
    const struct listing *listing = ctx;
    if (((const ProtobufCMessage *)value)->descriptor == &bothy__internal__v1__port_listing__descriptor)
        return describe(listing->scheduler, listing->workspace, "", value);
    const StoredName *name = value;
    const struct workspace *target = route_target(&listing->scheduler->state, name);
    bool listed = listing->workspace ? target == listing->workspace
                                     : caller_reaches(listing->caller, name->tenant, name->project, name->workspace_id);
    return listed ? describe(listing->scheduler, target, name->name, name->port) : NULL;
}

void api_route_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const struct state *state = &scheduler->state;
    const Bothy__V1__RouteServiceListRequest *request = message;
    struct listing listing = { scheduler, call_header(call) };
    if (!request->workspace[0])
        return page_reply(call, request, &state->tenant_routes, page_prefix(call).text, describe_listed, &listing);
    struct err err;
    if (!(listing.workspace = state_find_workspace(state, listing.caller, request->workspace, &err)))
        return call_close(call, &err);
    const StoredWorkspace *stored = listing.workspace->stored;
    struct map routes = { 0 };
    for (size_t i = 0; i < stored->n_ports; i++) {
        char key[12];
        (void)snprintf(key, sizeof key, "#%05u", stored->ports[i]->port); /* It sorts before any name. */
        map_put(&routes, key, stored->ports[i]);
    }
    struct key prefix = state_key(stored->placement->id, "");
    MAP_FOREACH_PREFIX(entry, &state->workspace_routes, prefix.text)
        map_put(&routes, entry->key + strlen(prefix.text), entry->value);
    page_reply(call, request, &routes, "", describe_listed, &listing);
    map_clear(&routes, NULL);
}
