/* PlanService. */
#include "common/base/text.h"
#include "tools/sdk/c/calls/invoice.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

static void describe_tier(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Tier *from = message;
    *(struct bothy_tier *)item = (struct bothy_tier){
        .above = from->above,
        .price = from->price,
    };
}

static const struct result_type tier_type = { sizeof(struct bothy_tier), describe_tier };

static void describe_price(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Price *from = message;
    *(struct bothy_price *)item = (struct bothy_price){
        .meter = from->meter,
        .unit = from->unit,
        .price = from->price,
        .allowance = from->allowance,
        .tiers = result_members(pool, from, "tiers", &tier_type),
    };
}

static const struct result_type price_type = { sizeof(struct bothy_price), describe_price };

static void describe_plan(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Plan *from = message;
    *(struct bothy_plan *)item = (struct bothy_plan){
        .name = from->name,
        .effective = from->effective,
        .currency = from->currency,
        .description = from->description,
        .minimum = from->minimum,
        .credit = from->credit,
        .source = from->source,
        .version = from->version,
        .decimals = from->decimals,
        .prices = result_members(pool, from, "prices", &price_type),
        .is_private = from->private_,
        .created = member_flag(response, "created"),
    };
}

static const struct result_type plan_type = { sizeof(struct bothy_plan), describe_plan };

const struct bothy_plan *bothy_plan_create(struct bothy *client, const char *yaml, struct bothy_error *error) {
    Bothy__V1__PlanServiceCreateRequest request = BOTHY__V1__PLAN_SERVICE_CREATE_REQUEST__INIT;
    struct err err;
    request.source = (char *)(yaml ?: "");
    if (text_is_utf8(slice_str(request.source)))
        return client_get(client, METHOD_PLAN_CREATE, &request, &plan_type, error);
    err_set(&err, ERR_INVALID_ARGUMENT, 0, "the plan is not UTF-8 text; save it as that");
    return client_refuse(client, &err, error);
}

const struct bothy_plan_list *bothy_plan_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__PlanServiceListRequest request = BOTHY__V1__PLAN_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_PLAN_LIST, &request, &plan_type, error);
}

static void describe_quote(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Quote *from = message;
    *(struct bothy_quote *)item = (struct bothy_quote){
        .plan = from->plan,
        .currency = from->currency,
        .total = from->total,
        .current = from->current,
        .lines = result_members(pool, from, "lines", &invoice_line_type),
    };
}

static const struct result_type quote_type = { sizeof(struct bothy_quote), describe_quote };

const struct bothy_quote_list *bothy_plan_compare(struct bothy *client, const char *month, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__PlanServiceCompareRequest request = BOTHY__V1__PLAN_SERVICE_COMPARE_REQUEST__INIT;
    request.month = request_text(&pool, month);
    return result_list(client_ask(client, METHOD_PLAN_COMPARE, &request, error), &quote_type);
}
