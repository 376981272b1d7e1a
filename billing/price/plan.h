/* One version of a plan, read from its YAML. It never changes, so any thread may read it. */
#pragma once

#include "billing/price/money.h"
#include "billing/usage/meter.h"
#include "bothy/v1/plan.pb-c.h"
#include "common/base/date.h"
#include "proto/wire/name.h"

#define TIERS_MAX 8
#define HOURS_PER_MONTH 730

struct tier {
    nano above, price;
};

struct price {
    enum meter meter;
    struct unit unit;
    nano price, allowance;
    size_t tier_count;
    struct tier tiers[TIERS_MAX];
};

struct plan {
    char name[NAME_CHARS_MAX + 1], currency[4], description[TEXT_BYTES_MAX + 1];
    uint32_t version;
    struct when effective;
    bool is_private;
    money minimum, credit;
    size_t price_count;
    struct price prices[METER_COUNT]; /* In order of meter. */
    char source[];
};

/* For free(). An error gives the line and the reason. */
struct plan *plan_parse(const char *source, struct err *err);
bool plan_equal(const struct plan *a, const struct plan *b); /* However their YAML is laid out. */
Bothy__V1__Plan *plan_describe(const struct plan *plan);     /* For message_free. */

/* `seconds` matters only to a meter that is timed. */
struct unit unit_of(enum meter meter, uint64_t seconds, const char *time_name);
nano meter_in_seconds(enum meter meter, wide raw); /* A timed one's core-seconds or GiB-seconds. */
static inline nano price_count(const struct price *price, const struct quantities *quantities) {
    return unit_count(&price->unit, quantities->raw[price->meter], &(wide){ 0 });
}
money plan_list_cost(const struct plan *plan, const struct quantities *quantities);
struct short_text when_text(struct when when); /* As when_parse takes it. */
