#include "billing/price/plan.h"

#include "common/base/mem.h"

#include <stdio.h>

struct unit unit_of(enum meter meter, uint64_t seconds, const char *time_name) {
    static const struct {
        uint64_t raw; /* In one of it, or in one for a second. */
        const char *name;
    } bases[] = {
        [MEASURE_CORE_US] = { US_PER_S, "Core-" },
        [MEASURE_MILLICORE_US] = { 1000ULL * US_PER_S, "Core-" },
        [MEASURE_BYTE_US] = { GIB * US_PER_S, "GiB-" },
        [MEASURE_BYTES] = { GIB, "GiB" },
        [MEASURE_TIMES] = { 1, "Creates" },
    };
    bool is_timed = meter_is_timed(meter);
    struct unit unit = { .over = (wide)bases[meters[meter].measure].raw * (is_timed ? seconds : 1), .times = NANO_ONE };
    /* In its lowest terms, most of the arithmetic fits 64 bits. */
    for (unsigned factor = 2; factor <= 5; factor += 3)
        for (; unit.times % factor == 0 && unit.over % factor == 0; unit.times /= factor) unit.over /= factor;
    (void)snprintf(unit.name, sizeof unit.name, "%s%s", bases[meters[meter].measure].name, is_timed ? time_name : "");
    return unit;
}

nano meter_in_seconds(enum meter meter, wide raw) {
    enum measure measure = meters[meter].measure;
    return (nano)(measure == MEASURE_MILLICORE_US
                      ? raw
                      : raw * (NANO_ONE / US_PER_S) / (measure == MEASURE_BYTE_US ? GIB : 1));
}

money plan_list_cost(const struct plan *plan, const struct quantities *quantities) {
    money cost = 0;
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++)
        cost += money_times(price_count(price, quantities), price->price);
    return cost;
}

struct short_text when_text(struct when when) {
    return when.is_date ? date_text(when.date) : clock_format(when.wall_us);
}

struct price_view {
    Bothy__V1__Price message;
    struct decimal price, allowance, aboves[TIERS_MAX], prices[TIERS_MAX];
    Bothy__V1__Tier tiers[TIERS_MAX], *pointers[TIERS_MAX];
};

static Bothy__V1__Price *describe_price(const struct price *price, struct price_view *view) {
    Bothy__V1__Price *message = &view->message;
    bothy__v1__price__init(message);
    view->price = nano_text(price->price);
    view->allowance = nano_text(price->allowance);
    message->meter = (char *)meters[price->meter].name;
    message->unit = (char *)price->unit.name;
    message->price = view->price.text;
    message->allowance = view->allowance.text;
    message->n_tiers = price->tier_count;
    message->tiers = view->pointers;
    for (size_t i = 0; i < price->tier_count; i++) {
        bothy__v1__tier__init(view->pointers[i] = &view->tiers[i]);
        view->aboves[i] = nano_text(price->tiers[i].above);
        view->prices[i] = nano_text(price->tiers[i].price);
        view->tiers[i].above = view->aboves[i].text;
        view->tiers[i].price = view->prices[i].text;
    }
    return message;
}

Bothy__V1__Plan *plan_describe(const struct plan *plan) {
    scoped(drop_mem) struct price_view *views = mem_alloc(METER_COUNT, sizeof *views);
    Bothy__V1__Price *prices[METER_COUNT];
    for (size_t i = 0; i < plan->price_count; i++) prices[i] = describe_price(&plan->prices[i], &views[i]);
    struct short_text effective = when_text(plan->effective);
    struct decimal minimum = money_text(plan->minimum, plan->currency),
                   credit = money_text(plan->credit, plan->currency);
    Bothy__V1__Plan message = BOTHY__V1__PLAN__INIT;
    message.name = (char *)plan->name;
    message.version = plan->version;
    message.effective = effective.text;
    message.currency = (char *)plan->currency;
    message.decimals = (uint32_t)currency_places(plan->currency);
    message.description = (char *)plan->description;
    message.private_ = plan->is_private;
    message.minimum = minimum.text;
    message.credit = credit.text;
    message.n_prices = plan->price_count;
    message.prices = prices;
    message.source = (char *)plan->source;
    return message_clone(&message);
}

bool plan_equal(const struct plan *a, const struct plan *b) {
    scoped(drop_message) Bothy__V1__Plan *first = plan_describe(a), *second = plan_describe(b);
    Bothy__V1__Plan with_other_source = *first;
    with_other_source.source = second->source;
    return message_equal(&with_other_source, second);
}
