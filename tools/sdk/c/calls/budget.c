/* BudgetService. */
#include "tools/sdk/c/calls/request.h"

static const uint32_t *end_with_zero(struct pool *pool, const uint32_t *numbers, size_t count) {
    uint32_t *copy = pool_alloc(pool, count + 1, sizeof *copy);
    return count ? memcpy(copy, numbers, count * sizeof *copy) : copy;
}

static void describe_alert(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__BudgetAlert *from = message;
    *(struct bothy_budget_alert *)item = (struct bothy_budget_alert){
        .percent = from->percent,
        .time_us = result_time_us(from->time),
    };
}

static const struct result_type alert_type = { sizeof(struct bothy_budget_alert), describe_alert };

static void describe_budget(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Budget *from = message;
    *(struct bothy_budget *)item = (struct bothy_budget){
        .name = from->name,
        .tenant = from->tenant,
        .project = from->project,
        .workspace = from->workspace,
        .amount = from->amount,
        .spent = from->spent,
        .currency = from->currency,
        .hard = from->hard,
        .holding = from->holding,
        .by_operator = from->by_operator,
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .period = result_word(pool, &bothy__v1__budget_period__descriptor, (int)from->period),
        .labels = result_pairs(pool, MESSAGE_PAIRS(from->labels), from->n_labels),
        .alert_percents = end_with_zero(pool, from->alert_percents, from->n_alert_percents),
        .alerts = result_members(pool, from, "alerts", &alert_type),
    };
}

static const struct result_type budget_type = { sizeof(struct bothy_budget), describe_budget };

const struct bothy_budget *bothy_budget_set(struct bothy *client, const char *name, const char *amount,
                                            const struct bothy_budget_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__BudgetServiceSetRequest request = BOTHY__V1__BUDGET_SERVICE_SET_REQUEST__INIT;
    struct bothy_budget_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || request_set_word(&request, "period", options.period, &err) < 0 ||
        request_set_pairs(&pool, &request, "labels", options.labels, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    request.name = request_text(&pool, name);
    request.amount = request_text(&pool, amount);
    request.project = request_text(&pool, options.project);
    request.workspace = request_text(&pool, options.workspace);
    request.hard = options.hard;
    request.alert_percents = (uint32_t *)options.alert_percents;
    while (options.alert_percents && options.alert_percents[request.n_alert_percents]) request.n_alert_percents++;
    return client_get(client, METHOD_BUDGET_SET, &request, &budget_type, error);
}

const struct bothy_budget_list *bothy_budget_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__BudgetServiceListRequest request = BOTHY__V1__BUDGET_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_BUDGET_LIST, &request, &budget_type, error);
}

int bothy_budget_delete(struct bothy *client, const char *budget, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__BudgetServiceDeleteRequest request = BOTHY__V1__BUDGET_SERVICE_DELETE_REQUEST__INIT;
    request.budget = request_text(&pool, budget);
    return client_tell(client, METHOD_BUDGET_DELETE, &request, error);
}
