/* UsageService. */
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

/* What both requests have. */
static int set_selection(struct pool *pool, void *request, const struct bothy_usage_query *query, struct err *err) {
    MEMBER(request, "workspace", char *) = request_text(pool, query->workspace);
    MEMBER(request, "project", char *) = request_text(pool, query->project);
    MEMBER(request, "start_time", void *) = request_time(pool, query->start_time_us);
    MEMBER(request, "end_time", void *) = request_time(pool, query->end_time_us);
    MEMBER(request, "start_date", char *) = request_text(pool, query->start_date);
    MEMBER(request, "end_date", char *) = request_text(pool, query->end_date);
    MEMBER(request, "month", char *) = request_text(pool, query->month);
    MEMBER(request, "api_key", char *) = request_text(pool, query->api_key);
    return request_set_pairs(pool, request, "labels", query->labels, NULL, err);
}

static int ask(struct bothy *client, const struct bothy_usage_query *given, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__UsageServiceExportRequest request = BOTHY__V1__USAGE_SERVICE_EXPORT_REQUEST__INIT;
    struct bothy_usage_query query;
    if (options_read(&query, given, err) < 0 || request_set_word(&request, "period", query.period, err) < 0 ||
        request_set_word(&request, "format", query.format, err) < 0 || set_selection(&pool, &request, &query, err) < 0)
        return -1;
    request_set_strings(&pool, &request, "group_by", query.group_by);
    request.invoice = request_text(&pool, query.invoice);
    request.line = query.line;
    request.compress = query.compress;
    if (client_begin(client, METHOD_USAGE_EXPORT, &request, err) < 0) return -1;
    call_finish(client_call(client));
    return 0;
}

static int pass_on(struct bothy *client, bothy_write_fn *write, void *context, struct err *err) {
    const Bothy__V1__UsageServiceExportResponse *response;
    int got;
    while ((got = client_receive(client, &response, err)) > 0)
        if (response->data.len && write(context, response->data.data, response->data.len) != 0)
            return err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the export");
    return got;
}

int bothy_usage_export(struct bothy *client, const struct bothy_usage_query *query, bothy_write_fn *write,
                       void *context, struct bothy_error *error) {
    struct err err;
    int rc = ask(client, query, &err) < 0 ? -1 : pass_on(client, write, context, &err);
    return client_end(client, rc, &err, error);
}

static void describe_line(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__CostLine *from = message;
    *(struct bothy_cost_line *)item = (struct bothy_cost_line){
        .plan = from->plan,
        .meter = from->meter,
        .quantity = from->quantity,
        .unit = from->unit,
        .unit_price = from->unit_price,
        .amount = from->amount,
        .currency = from->currency,
        .plan_version = from->plan_version,
    };
}

static const struct result_type line_type = { sizeof(struct bothy_cost_line), describe_line };

static void describe_cost(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Cost *from = message;
    *(struct bothy_cost *)item = (struct bothy_cost){
        .amount = from->amount,
        .currency = from->currency,
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .lines = result_members(pool, from, "lines", &line_type),
    };
}

static const struct result_type cost_type = { sizeof(struct bothy_cost), describe_cost };

const struct bothy_cost *bothy_usage_get_cost(struct bothy *client, const struct bothy_usage_query *given,
                                              struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__UsageServiceGetCostRequest request = BOTHY__V1__USAGE_SERVICE_GET_COST_REQUEST__INIT;
    struct bothy_usage_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0 || set_selection(&pool, &request, &query, &err) < 0)
        return client_refuse(client, &err, error);
    if (query.period || query.format || query.group_by || query.invoice || query.line || query.compress) {
        err_set(&err, ERR_INVALID_ARGUMENT, 0,
                "only an export has a period, a format, groups, an invoice or compression; leave those unset");
        return client_refuse(client, &err, error);
    }
    return client_get(client, METHOD_USAGE_GET_COST, &request, &cost_type, error);
}
