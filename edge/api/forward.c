#include "edge/api/forward.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "edge/helper/helper.h"
#include "proto/wire/field.h"

typedef Bothy__Internal__V1__PlacementServiceGrantRequest GrantRequest;
typedef Bothy__Internal__V1__PlacementServiceGrantResponse GrantResponse;

struct forward {
    const struct forward_targets *targets;
    struct forward_events events;
    const struct method *method;
    struct pass *pass;
    struct forward_caller caller;
    bool admitted;       /* On its head. */
    struct call *server; /* Until it is handed over. */
    const void *request; /* The first message, which `server` lends. */
    struct call *grant;
};

static struct call *release(struct forward *forward) {
    call_watch(forward->server, NULL, NULL);
    if (forward->grant) call_watch(forward->grant, NULL, NULL);
    return take_ptr(&forward->server);
}

static bool is_idempotency_key(const char *text) {
    size_t len = 0;
    while (text[len] >= ' ' && text[len] <= '~') len++;
    return !text[len] && len <= IDEMPOTENCY_KEY_BYTES_MAX;
}

/* The steps below return 1 when done, 0 to be run again at the next wake, or -1. */

static int admit_head(struct forward *forward, struct err *err) {
    struct admission admission;
    int rc = pass_admit(forward->pass, &admission, err);
    if (rc <= 0) return rc;
    if (!is_idempotency_key(forward->caller.idempotency_key))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "an Idempotency-Key is up to %d printable ASCII characters; use a UUID",
                       IDEMPOTENCY_KEY_BYTES_MAX);
    forward->admitted = true;
    forward->events.admitted(forward->events.ctx);
    return 1;
}

static int await_request(struct forward *forward, struct err *err) {
    switch (call_peek(forward->server, &forward->request, err)) {
    case CALL_MESSAGE: pass_present(forward->pass, forward->request); return 1;
    case CALL_WAIT: return 0;
    case CALL_DONE: return err_set(err, ERR_MALFORMED, 0, "the request has no message; send one");
    case CALL_FAILED: break;
    }
    return -1;
}

static int to_bus(struct forward *forward, struct bus_client *owner, struct err *err) {
    if (pass_begin(forward->pass, err) < 0) return -1;
    bus_client_carry(owner, release(forward));
    return 1;
}

static int to_workspace_node(struct forward *forward, const WorkspaceListing *workspace, struct err *err) {
    struct link_client *link = nodes_link(forward->targets->nodes, workspace->node, err);
    if (!link) return pass_miss(forward->pass, err);
    pass_tie_to_generation(forward->pass, workspace->generation);
    if (pass_begin(forward->pass, err) < 0) return -1;
    errand_fn *helper = helper_of(forward->method->id);
    if (helper)
        errand_answer(forward->targets->errands, release(forward), forward->caller, helper);
    else
        link_client_carry(link, release(forward));
    return 1;
}

static int to_granted_node(struct forward *forward, struct err *err) {
    const GrantResponse *response = NULL;
    enum call_event event = call_receive(forward->grant, &response, err);
    if (event == CALL_WAIT || event == CALL_FAILED) return event == CALL_WAIT ? 0 : -1;
    if (!response || !response->placement) return err_set(err, ERR_INTERNAL, 0, "the scheduler's grant is empty");
    CallHeader header = *call_header(forward->server);
    header.grant = response->placement;
    call_set_header(forward->server, &header);
    struct link_client *link = nodes_link_at(forward->targets->nodes, header.grant->node, response->node_address);
    link_client_carry(link, release(forward));
    return 1;
}

static void wake(void *forward);

static int ask_for_grant(struct forward *forward, struct err *err) {
    const ProtobufCMessage *request = forward->request;
    GrantRequest ask = BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_GRANT_REQUEST__INIT;
    ask.project = (char *)message_get_string(request, "project");
    ask.image = (char *)message_get_string(request, "image");
    ask.egress = message_get_message(request, "egress");
    ask.scheduling = message_get_message(request, "scheduling");
    ask.resources = message_get_message(request, "resources");
    struct field_values labels =
        field_values(request, protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "labels"));
    /* The same entries under another type's name: packing goes by each entry's own descriptor. */
    ask.labels = labels.first;
    ask.n_labels = labels.count;
    struct field_values mounts =
        field_values(request, protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "mounts"));
    ask.mounts = mounts.first;
    ask.n_mounts = mounts.count;
    size_t bytes_max = method_get(METHOD_PLACEMENT_GRANT)->request_bytes_max;
    if (protobuf_c_message_get_packed_size(&ask.base) > bytes_max)
        return err_set(
            err, ERR_TOO_BIG, 0,
            "`project`, `image`, `labels`, `mounts`, `egress` and `scheduling` are over %s together; shorten them",
            text_size(bytes_max).text);
    if (pass_begin(forward->pass, err) < 0) return -1;
    forward->grant = bus_client_call(forward->targets->scheduler, METHOD_PLACEMENT_GRANT, call_header(forward->server));
    call_send(forward->grant, &ask);
    call_finish(forward->grant);
    call_watch(forward->grant, wake, forward);
    return 0;
}

static int step(struct forward *forward, struct err *err) {
    if (forward->grant) return to_granted_node(forward, err);
    struct admission admission;
    int rc = forward->admitted ? 1 : admit_head(forward, err);
    if (rc > 0 && !forward->request) rc = await_request(forward, err);
    if (rc > 0) rc = pass_admit(forward->pass, &admission, err);
    if (rc <= 0) return rc;
    CallHeader header = admission_header(admission.token, admission.tenant);
    header.idempotency_key = (char *)forward->caller.idempotency_key;
    header.request_id = (char *)forward->caller.request_id;
    uint64_t now_ms = clock_monotonic_ms();
    if (forward->caller.deadline_ms)
        header.timeout_ms = forward->caller.deadline_ms > now_ms ? forward->caller.deadline_ms - now_ms : 1;
    if (admission.workspace) {
        header.workspace_id = admission.workspace->id;
        header.generation = admission.workspace->generation;
    }
    call_set_header(forward->server, &header);
    if (admission.workspace) return to_workspace_node(forward, admission.workspace, err);
    switch (forward->method->owner) {
    case OWNER_SCHEDULER: return to_bus(forward, forward->targets->scheduler, err);
    case OWNER_BILLING: return to_bus(forward, forward->targets->billing, err);
    case OWNER_GRANTED_NODE: return ask_for_grant(forward, err);
    case OWNER_WORKSPACE_NODE: /* It is admitted only with its workspace. */
    case OWNER_NODE: break;
    }
    return err_set(err, ERR_UNIMPLEMENTED, 0, "only the edge itself calls this method");
}

static void cut(void *ctx, const struct err *err) {
    struct forward *forward = ctx;
    forward->events.cut(forward->events.ctx, err);
}

static void wake(void *ctx) {
    struct forward *forward = ctx;
    struct err err;
    if (forward->server && step(forward, &err) < 0) cut(forward, &err);
}

const struct method *forward_find_method(const char *path, struct err *err) {
    const struct method *method = method_find(path);
    if (method && method->scope != SCOPE_NONE) return method;
    err_set(
        err, ERR_UNIMPLEMENTED, 0,
        "there is no method %.200s; a method's path is like /bothy.v1.SandboxService/Run, and docs/api.md lists them",
        path);
    return NULL;
}

struct forward *forward_call(const struct forward_targets *targets, struct call *server, struct forward_caller caller,
                             struct forward_events events) {
    struct forward *forward = mem_new(struct forward);
    struct applicant applicant = { .token = caller.token,
                                   .address = caller.address,
                                   .method = call_method(server),
                                   .tenant = caller.tenant,
                                   .token_hash = caller.token_hash,
                                   .within = caller.within };
    caller.idempotency_key = caller.idempotency_key ?: "";
    *forward = (struct forward){
        .targets = targets,
        .events = events,
        .method = applicant.method,
        .pass = pass_new(targets->gate, &applicant, wake, cut, forward),
        .caller = caller,
        .server = server,
    };
    call_watch(server, wake, forward);
    return forward;
}

struct pass *forward_pass(const struct forward *forward) { return forward->pass; }

/* A node carries a unary call with a key on for a while after its caller has gone: see proto/replay.h. */
static bool outlives_its_caller(const struct forward *forward) {
    return !forward->server && forward->caller.idempotency_key[0] && forward->method->shape == SHAPE_UNARY;
}

void forward_end(struct forward *forward, bool answered, const struct err *err) {
    pass_end(forward->pass, err);
    /* Cancelling the grant frees the sandbox's part of the quota. Otherwise the scheduler waits for the node's word. */
    if (forward->grant && !answered && outlives_its_caller(forward))
        call_close_after_peer(forward->grant);
    else
        call_close(forward->grant, NULL);
    call_close(forward->server, NULL);
    free(forward);
}
