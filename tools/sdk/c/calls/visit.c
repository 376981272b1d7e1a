/* VisitService. */
#include "tools/sdk/c/calls/request.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Visit *from = message;
    *(struct bothy_visit *)item = (struct bothy_visit){
        .workspace = from->workspace,
        .workspace_id = from->workspace_id,
        .project = from->project,
        .route = from->route,
        .reason = from->reason,
        .method = from->method,
        .path = from->path,
        .address = from->address,
        .user_agent = from->user_agent,
        .token_id = from->token_id,
        .page = from->page,
        .time_us = result_time_us(from->time),
        .duration_ms = result_duration_ms(from->duration),
        .request_bytes = from->request_bytes,
        .response_bytes = from->response_bytes,
        .port = from->port,
        .status = from->status,
        .count = from->count,
    };
}

const struct bothy_visit_page *bothy_visit_list(struct bothy *client, const struct bothy_visit_query *given,
                                                struct bothy_error *error) {
    static const struct result_type visit_type = { sizeof(struct bothy_visit), describe };
    struct bothy_visit_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__VisitServiceListRequest request = BOTHY__V1__VISIT_SERVICE_LIST_REQUEST__INIT;
    request.page_size = PAGE_SIZE_MAX;
    request.page_token = (char *)query.page_token;
    request.workspace = (char *)query.workspace;
    request.route = (char *)query.route;
    request.start_time = request_time(&pool, query.start_time_us);
    request.end_time = request_time(&pool, query.end_time_us);
    request.token_id = (char *)query.token_id;
    request.only_pages = query.only_pages;
    request.newest_first = query.newest_first;
    return result_list(client_ask(client, METHOD_VISIT_LIST, &request, error), &visit_type);
}
