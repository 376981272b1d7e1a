#include "billing/price/terms.h"

#include "billing/price/zone.h"
#include "common/base/mem.h"

#include <assert.h>

void terms_free(struct terms *terms) {
    message_free(terms->account);
    free(terms->plans);
    free(terms->closings);
    *terms = (struct terms){ 0 };
}

const char *terms_zone(const struct terms *terms, uint32_t month) {
    const StoredAccount *stored = terms->account;
    for (size_t i = 0; i < stored->n_past_zones; i++)
        if (month <= stored->past_zones[i]->last_month) return stored->past_zones[i]->time_zone;
    return stored->account->time_zone[0] ? stored->account->time_zone : ZONE_UTC;
}

static uint64_t start_in(const char *zone, struct date date) {
    int64_t second = zone_date_start(zone, date);
    return second > 0 ? (uint64_t)second : 0;
}

/* It is the end of the month before, and so goes by that one's zone. */
static uint64_t month_start(const struct terms *terms, uint32_t month) {
    return start_in(terms_zone(terms, month - 1), (struct date){ month, 1 });
}

struct interval terms_month(const struct terms *terms, uint32_t month) {
    return (struct interval){ month_start(terms, month), month_start(terms, month + 1) };
}

uint32_t terms_month_at(const struct terms *terms, uint64_t second) {
    uint32_t month = date_in_utc((int64_t)second).month;
    struct interval time = terms_month(terms, month);
    return second < time.start ? month - 1 : second >= time.end ? month + 1 : month;
}

static uint64_t date_start(const struct terms *terms, struct date date) {
    return date.day <= 1 ? month_start(terms, date.month) : start_in(terms_zone(terms, date.month), date);
}

struct interval terms_day_at(const struct terms *terms, uint64_t second) {
    uint32_t month = terms_month_at(terms, second);
    const char *zone = terms_zone(terms, month);
    struct date date = zone_date(zone, (int64_t)second);
    struct interval day = { start_in(zone, date), start_in(zone, (struct date){ date.month, date.day + 1 }) };
    /* Where the clocks go back over midnight, a date comes twice. */
    day = (struct interval){ MIN(day.start, second), MAX(day.end, second + 1) };
    return interval_common(day, terms_month(terms, month));
}

uint64_t terms_resolve(const struct terms *terms, struct when when) {
    if (when.is_date) return date_start(terms, when.date);
    return when.wall_us > 0 ? (uint64_t)(when.wall_us - 1) / US_PER_S + 1 : 0;
}

const struct closing *terms_closing(const struct terms *terms, uint32_t month) {
    size_t index = terms->closing_count ? month - terms->closings[0].month : 0;
    return index < terms->closing_count ? &terms->closings[index] : NULL;
}

uint64_t terms_open_from(const struct terms *terms) {
    return terms->closing_count ? month_start(terms, terms->closings[terms->closing_count - 1].month + 1) : 0;
}

/* Narrows the stretch to the side of that change on which the second lies, and says whether it is after. */
static bool split(struct stretch *stretch, uint64_t change, uint64_t second) {
    if (change <= second)
        stretch->time.start = MAX(stretch->time.start, change);
    else
        stretch->time.end = MIN(stretch->time.end, change);
    return change <= second;
}

static const char *default_in(const struct terms *terms, uint32_t month) {
    const struct closing *closing =
        terms->closing_count ? terms_closing(terms, MAX(month, terms->closings[0].month)) : NULL;
    return closing ? closing->default_plan : terms->default_plan;
}

struct stretch terms_stretch(const struct terms *terms, uint64_t second) {
    struct stretch stretch = { .month = terms_month_at(terms, second) };
    stretch.time = stretch.whole_month = terms_month(terms, stretch.month);
    const Bothy__V1__Account *account = terms->account->account;
    const char *name = terms->only_plan ?: "";
    for (size_t i = 0; !terms->only_plan && i < account->n_assignments; i++) {
        struct when start;
        struct err checked;
        if (when_parse(account->assignments[i]->start, &start, &checked) == 0 &&
            split(&stretch, terms_resolve(terms, start), second))
            name = account->assignments[i]->plan;
    }
    stretch.is_assigned = name[0];
    if (!name[0]) name = default_in(terms, stretch.month);
    for (size_t i = 0; i < terms->plan_count; i++) {
        const struct plan *plan = terms->plans[i];
        /* The first version prices all that came before it, too. */
        if (text_equal(plan->name, name) &&
            (!stretch.plan || split(&stretch, terms_resolve(terms, plan->effective), second)))
            stretch.plan = plan;
    }
    assert(stretch.plan);
    return stretch;
}
