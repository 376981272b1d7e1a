/* EgressService. */
#include "tools/sdk/c/calls/egress.h"

#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"
#include "tools/sdk/c/include/bothy.h"

int egress_set(struct pool *pool, void *request, const char *field, const struct bothy_egress_policy *given,
               struct err *err) {
    struct bothy_egress_policy policy;
    if (options_read(&policy, given, err) < 0) return -1;
    if (!given) return 0;
    Bothy__V1__EgressPolicy *message = MEMBER(request, field, void *) =
        request_message(pool, &bothy__v1__egress_policy__descriptor);
    request_set_strings(pool, message, "allow", policy.allow);
    request_set_strings(pool, message, "deny", policy.deny);
    request_set_strings(pool, message, "secrets", policy.secrets);
    request_set_strings(pool, message, "identity_hosts", policy.identity_hosts);
    message->bytes_per_second = policy.bytes_per_second;
    message->connections = policy.connections;
    return 0;
}

static void describe_policy(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__EgressPolicy *from = message;
    *(struct bothy_egress_policy *)item = (struct bothy_egress_policy){
        .size = sizeof(struct bothy_egress_policy),
        .allow = result_strings(pool, from->allow, from->n_allow),
        .deny = result_strings(pool, from->deny, from->n_deny),
        .secrets = result_strings(pool, from->secrets, from->n_secrets),
        .identity_hosts = result_strings(pool, from->identity_hosts, from->n_identity_hosts),
        .bytes_per_second = from->bytes_per_second,
        .connections = from->connections,
    };
}

static const struct result_type policy_type = { sizeof(struct bothy_egress_policy), describe_policy };

const struct bothy_egress_policy *egress_describe(struct pool *pool, const Bothy__V1__EgressPolicy *policy) {
    static const Bothy__V1__EgressPolicy nothing = BOTHY__V1__EGRESS_POLICY__INIT;
    return result_member(pool, policy ?: &nothing, &policy_type);
}

static void describe_denial(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Denial *from = message;
    *(struct bothy_denial *)item =
        (struct bothy_denial){ from->host, from->reason, from->message, from->rule, from->remedy, from->port };
}

const struct bothy_denial *const *denials_describe(struct pool *pool, const void *message) {
    static const struct result_type denial_type = { sizeof(struct bothy_denial), describe_denial };
    return result_members(pool, message, "denials", &denial_type);
}

static void describe_bound(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__EgressBound *from = message;
    *(struct bothy_egress_bound *)item = (struct bothy_egress_bound){
        .size = sizeof(struct bothy_egress_bound),
        .allow = result_strings(pool, from->allow, from->n_allow),
        .deny = result_strings(pool, from->deny, from->n_deny),
        .open = result_strings(pool, from->open, from->n_open),
        .bytes_per_second = from->bytes_per_second,
        .connections = from->connections,
        .level = result_word(pool, &bothy__v1__egress_level__descriptor, (int)from->level),
        .unconfirmed_nodes = result_names(pool, response, "unconfirmed_nodes"),
    };
}

static const struct result_type bound_type = { sizeof(struct bothy_egress_bound), describe_bound };

static void describe_egress(struct pool *pool, const void *policy, const void *response, void *item) {
    *(struct bothy_egress *)item =
        (struct bothy_egress){ egress_describe(pool, policy), result_members(pool, response, "bounds", &bound_type) };
}

const struct bothy_egress *bothy_egress_get(struct bothy *client, const char *workspace, struct bothy_error *error) {
    static const struct result_type egress_type = { sizeof(struct bothy_egress), describe_egress };
    Bothy__V1__EgressServiceGetRequest request = BOTHY__V1__EGRESS_SERVICE_GET_REQUEST__INIT;
    request.workspace = (char *)workspace;
    return client_get(client, METHOD_EGRESS_GET, &request, &egress_type, error);
}

const struct bothy_egress_policy *bothy_egress_update(struct bothy *client, const char *workspace, const char *change,
                                                      const struct bothy_egress_policy *policy,
                                                      struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__EgressServiceUpdateRequest request = BOTHY__V1__EGRESS_SERVICE_UPDATE_REQUEST__INIT;
    struct err err;
    request.workspace = (char *)workspace;
    if (request_set_word(&request, "change", change, &err) < 0 ||
        egress_set(&pool, &request, "policy", policy, &err) < 0)
        return client_refuse(client, &err, error);
    return client_get(client, METHOD_EGRESS_UPDATE, &request, &policy_type, error);
}

const struct bothy_egress_bound_list *bothy_egress_get_bounds(struct bothy *client, const char *project,
                                                              struct bothy_error *error) {
    Bothy__V1__EgressServiceGetBoundsRequest request = BOTHY__V1__EGRESS_SERVICE_GET_BOUNDS_REQUEST__INIT;
    request.project = (char *)project;
    return result_list(client_ask(client, METHOD_EGRESS_GET_BOUNDS, &request, error), &bound_type);
}

static const struct bothy_egress_bound *set_bound(struct bothy *client, enum method_id method, void *request,
                                                  const struct bothy_egress_bound *given, struct bothy_error *error) {
    static const char *const everything[] = { "public", "project", NULL };
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_egress_bound bound;
    struct err err;
    if (options_read(&bound, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__EgressBound message = BOTHY__V1__EGRESS_BOUND__INIT;
    request_set_strings(&pool, &message, "allow", bound.allow ?: everything);
    request_set_strings(&pool, &message, "deny", bound.deny);
    request_set_strings(&pool, &message, "open", bound.open);
    message.bytes_per_second = bound.bytes_per_second;
    message.connections = bound.connections;
    MEMBER(request, "bound", void *) = given ? &message : NULL;
    const struct bothy_egress_bound *result = client_get(client, method, request, &bound_type, error);
    MEMBER(request, "bound", void *) = NULL;
    return result;
}

const struct bothy_egress_bound *bothy_egress_set_bound(struct bothy *client, const char *project,
                                                        const struct bothy_egress_bound *bound,
                                                        struct bothy_error *error) {
    Bothy__V1__EgressServiceSetBoundRequest request = BOTHY__V1__EGRESS_SERVICE_SET_BOUND_REQUEST__INIT;
    request.project = (char *)project;
    return set_bound(client, METHOD_EGRESS_SET_BOUND, &request, bound, error);
}

const struct bothy_egress_bound *bothy_egress_set_operator_bound(struct bothy *client, const char *tenant,
                                                                 const struct bothy_egress_bound *bound,
                                                                 struct bothy_error *error) {
    Bothy__V1__EgressServiceSetOperatorBoundRequest request =
        BOTHY__V1__EGRESS_SERVICE_SET_OPERATOR_BOUND_REQUEST__INIT;
    request.tenant = (char *)tenant;
    return set_bound(client, METHOD_EGRESS_SET_OPERATOR_BOUND, &request, bound, error);
}

static void describe_decision(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__EgressDecision *from = message;
    *(struct bothy_egress_decision *)item = (struct bothy_egress_decision){
        .workspace = from->workspace,
        .workspace_id = from->workspace_id,
        .project = from->project,
        .host = from->host,
        .address = from->address,
        .reason = from->reason,
        .message = from->message,
        .rule = from->rule,
        .secrets = result_strings(pool, from->secrets, from->n_secrets),
        .time_us = result_time_us(from->time),
        .duration_ms = result_duration_ms(from->duration),
        .sent_bytes = from->sent_bytes,
        .received_bytes = from->received_bytes,
        .port = from->port,
        .count = from->count,
    };
}

static void set_filters(struct pool *pool, void *request, const struct bothy_egress_query *query) {
    MEMBER(request, "workspace", const char *) = query->workspace;
    MEMBER(request, "project", const char *) = query->project;
    MEMBER(request, "start_time", void *) = request_time(pool, query->start_time_us);
    MEMBER(request, "end_time", void *) = request_time(pool, query->end_time_us);
    MEMBER(request, "only_denied", protobuf_c_boolean) = query->only_denied;
}

const struct bothy_egress_page *
bothy_egress_list_decisions(struct bothy *client, const struct bothy_egress_query *given, struct bothy_error *error) {
    static const struct result_type decision_type = { sizeof(struct bothy_egress_decision), describe_decision };
    struct bothy_egress_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__EgressServiceListDecisionsRequest request = BOTHY__V1__EGRESS_SERVICE_LIST_DECISIONS_REQUEST__INIT;
    set_filters(&pool, &request, &query);
    request.page_size = PAGE_SIZE_MAX;
    request.page_token = (char *)query.page_token;
    request.newest_first = query.newest_first;
    return result_list(client_ask(client, METHOD_EGRESS_LIST_DECISIONS, &request, error), &decision_type);
}

static void describe_suggestion(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__EgressServiceSuggestResponse *from = response;
    *(struct bothy_egress_suggestion *)item =
        (struct bothy_egress_suggestion){ result_strings(pool, from->allow, from->n_allow), from->truncated };
}

const struct bothy_egress_suggestion *bothy_egress_suggest(struct bothy *client, const struct bothy_egress_query *given,
                                                           struct bothy_error *error) {
    static const struct result_type suggestion_type = { sizeof(struct bothy_egress_suggestion), describe_suggestion };
    struct bothy_egress_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__EgressServiceSuggestRequest request = BOTHY__V1__EGRESS_SERVICE_SUGGEST_REQUEST__INIT;
    set_filters(&pool, &request, &query);
    return client_get(client, METHOD_EGRESS_SUGGEST, &request, &suggestion_type, error);
}
