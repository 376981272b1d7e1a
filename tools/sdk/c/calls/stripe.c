/* StripeService. */
#include "tools/sdk/c/calls/request.h"

static void describe_event(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__MeterEvent *from = message;
    *(struct bothy_meter_event *)item = (struct bothy_meter_event){
        .identifier = from->identifier,
        .tenant = from->tenant,
        .stripe_customer_id = from->stripe_customer_id,
        .meter = from->meter,
        .event_name = from->event_name,
        .message = from->message,
        .value = from->value,
        .time_us = result_time_us(from->time),
        .answer_time_us = result_time_us(from->answer_time),
        .state = result_word(pool, &bothy__v1__meter_event_state__descriptor, (int)from->state),
    };
}

static const struct result_type event_type = { sizeof(struct bothy_meter_event), describe_event };

const struct bothy_meter_event_page *bothy_stripe_list(struct bothy *client, const struct bothy_stripe_query *given,
                                                       struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__StripeServiceListRequest request = BOTHY__V1__STRIPE_SERVICE_LIST_REQUEST__INIT;
    struct bothy_stripe_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_refuse(client, &err, error);
    request.month = request_text(&pool, query.month);
    request.page_token = request_text(&pool, query.page_token);
    request.page_size = PAGE_SIZE_MAX;
    request.only_unsent = query.only_unsent;
    return result_list(client_ask(client, METHOD_STRIPE_LIST, &request, error), &event_type);
}
