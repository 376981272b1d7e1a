/* AuditService. */
#include "tools/sdk/c/calls/request.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__AuditItem *from = message;
    *(struct bothy_audit_item *)item = (struct bothy_audit_item){
        .id = from->id,
        .tenant = from->tenant,
        .principal = from->principal,
        .token_id = from->token_id,
        .address = from->address,
        .edge = from->edge,
        .method = from->method,
        .target = result_pairs(pool, MESSAGE_PAIRS(from->target), from->n_target),
        .result = from->result,
        .time_us = result_time_us(from->time),
        .end_time_us = result_time_us(from->end_time),
        .count = from->count,
        .by_operator = from->by_operator,
    };
}

static const struct result_type item_type = { sizeof(struct bothy_audit_item), describe };

const struct bothy_audit_page *bothy_audit_list(struct bothy *client, const struct bothy_audit_query *given,
                                                struct bothy_error *error) {
    struct bothy_audit_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__AuditServiceListRequest request = BOTHY__V1__AUDIT_SERVICE_LIST_REQUEST__INIT;
    request.page_size = PAGE_SIZE_MAX;
    request.page_token = (char *)query.page_token;
    request.start_time = request_time(&pool, query.start_time_us);
    request.end_time = request_time(&pool, query.end_time_us);
    request.principal = (char *)query.principal;
    request.token_id = (char *)query.token_id;
    request.method = (char *)query.method;
    request.result = (char *)query.result;
    request.target = (char *)query.target;
    return result_list(client_ask(client, METHOD_AUDIT_LIST, &request, error), &item_type);
}
