#include "billing/invoice/overshoot.h"

#include "billing/budget/gauge.h"

/* One period in which a cap was reached. */
struct breach {
    const Selection *selection;
    struct interval held;    /* From the second after. */
    bool counts_last_second; /* The one before `held`. */
    money excess;
    struct quantities last_second;
};

struct inquiry {
    const struct drafting *drafting;
    struct range month;
    const char *currency;
    struct pages pages;
    struct buf breaches;

    /* Of the stretch, and the part, that are being read. */
    struct interval time;
    struct quantities held;
    const Life *life;
};

#define BREACH_FOREACH(each, inquiry) \
    for (struct breach * (each) = (struct breach *)(inquiry)->breaches.ptr; \
         (uint8_t *)(each) < (inquiry)->breaches.ptr + (inquiry)->breaches.len; (each)++)

static void inquiry_free(struct inquiry *inquiry) {
    pages_free(&inquiry->pages);
    buf_free(&inquiry->breaches);
}

static int cost_of(struct inquiry *inquiry, const Cap *cap, struct interval time, money *ret_cost, struct err *err) {
    *ret_cost = 0;
    STRETCH_FOREACH(stretch, inquiry->drafting->terms, time) {
        struct scan scan = { { interval_common(time, stretch.time), 0, inquiry->month.end_page }, cap->selection };
        struct quantities quantities = { 0 };
        if (!text_equal(stretch.plan->currency, inquiry->currency)) continue;
        if (ledger_sum(inquiry->drafting->ledger, &inquiry->pages, scan, &quantities, NULL, err) < 0) return -1;
        *ret_cost += plan_list_cost(stretch.plan, &quantities);
    }
    return 0;
}

/* By halves, each of which is read once. `active` is the part of the period in which the cap was in force. */
static int find_breach(struct inquiry *inquiry, const Cap *cap, uint64_t period_start, struct interval active,
                       struct err *err) {
    struct interval within = { period_start, active.end };
    money left = money_read(cap->amount), cost, half;
    if (cost_of(inquiry, cap, within, &cost, err) < 0) return -1;
    if (cost <= left) return 0;
    while (within.end - within.start > 1 && within.end > active.start) {
        uint64_t middle = within.start < active.start ? active.start : within.start + (within.end - within.start) / 2;
        if (cost_of(inquiry, cap, (struct interval){ within.start, middle }, &half, err) < 0) return -1;
        if (half >= left) {
            within.end = middle;
            cost = half;
        } else {
            within.start = middle;
            cost -= half;
            left -= half;
        }
    }
    struct breach breach = {
        cap->selection, { MAX(within.end, active.start), active.end }, within.start >= active.start, cost - left
    };
    buf_append(&inquiry->breaches, slice_of(&breach, sizeof breach));
    return 0;
}

static struct interval active_time(const struct inquiry *inquiry, const Cap *cap) {
    return interval_common(inquiry->month.time, (struct interval){ cap->start_second, cap->end_second ?: UINT64_MAX });
}

static int find_breaches(struct inquiry *inquiry, const Cap *cap, struct err *err) {
    for (struct interval rest = active_time(inquiry, cap); rest.start < rest.end;) {
        struct interval period =
            budget_period_at(inquiry->drafting->terms, cap->period, cap->origin_second, rest.start);
        if (find_breach(inquiry, cap, period.start, interval_common(rest, period), err) < 0) return -1;
        rest.start = period.end;
    }
    return 0;
}

static struct quantities *account_for(struct inquiry *inquiry, uint64_t second) {
    struct quantities *last_second = NULL;
    BREACH_FOREACH(breach, inquiry) {
        if (second + 1 < breach->held.start || second >= breach->held.end ||
            !life_is_selected(inquiry->life, breach->selection))
            continue;
        if (second >= breach->held.start) return &inquiry->held;
        if (breach->counts_last_second && !last_second) last_second = &breach->last_second;
    }
    return last_second;
}

static void add_sample(void *ctx, const struct sample *run) {
    struct inquiry *inquiry = ctx;
    for (uint64_t second = run->second; second < run->second + run->seconds; second++) {
        struct quantities *quantities = account_for(inquiry, second);
        if (!quantities) continue;
        struct sample sample = sample_cut(run, second, second + 1);
        struct usage usage = { 0 };
        usage_add(&usage, &sample);
        quantities_add(quantities, inquiry->life, &usage);
    }
}

static int add_part(void *ctx, struct part *part, struct err *err) {
    struct inquiry *inquiry = ctx;
    const Life *life = inquiry->life = part_life(part, err);
    if (!life) return -1;
    if (life_is_span(life) || life->state == LIFE_STATE(ASLEEP)) return 1;
    BREACH_FOREACH(breach, inquiry)
    if (part_time(part).end >= breach->held.start && part_time(part).start < breach->held.end &&
        life_is_selected(life, breach->selection))
        return part_read(part, inquiry->time, add_sample, inquiry, err) < 0 ? -1 : 1;
    return 1;
}

static int add_stretch(struct inquiry *inquiry, const struct stretch *stretch, money *amount, struct err *err) {
    inquiry->time = stretch->time;
    inquiry->held = (struct quantities){ 0 };
    struct scan scan = { .range = { stretch->time, 0, inquiry->month.end_page } };
    if (ledger_scan(inquiry->drafting->ledger, &inquiry->pages, scan, add_part, inquiry, err) < 0) return -1;
    *amount += plan_list_cost(stretch->plan, &inquiry->held);
    BREACH_FOREACH(breach, inquiry) {
        money cost = plan_list_cost(stretch->plan, &breach->last_second);
        *amount += MIN(cost, MAX(breach->excess, 0));
        breach->last_second = (struct quantities){ 0 };
    }
    return 0;
}

int overshoot_measure(const struct drafting *drafting, struct range month, const char *currency, money *ret_amount,
                      struct err *err) {
    scoped(inquiry_free) struct inquiry inquiry = { drafting, month, currency };
    struct range all = month;
    *ret_amount = 0;
    if (!drafting->cap_count) return 0;
    for (size_t i = 0; i < drafting->cap_count; i++)
        if (drafting->caps[i]->period == BUDGET_PERIOD(TOTAL))
            all.time.start = MIN(all.time.start, drafting->caps[i]->origin_second);
    if (ledger_list(drafting->ledger, terms_tenant(drafting->terms), all, &inquiry.pages, err) < 0) return -1;
    for (size_t i = 0; i < drafting->cap_count; i++)
        if (find_breaches(&inquiry, drafting->caps[i], err) < 0) return -1;
    if (!inquiry.breaches.len) return 0;
    STRETCH_FOREACH(stretch, drafting->terms, month.time)
    if (text_equal(stretch.plan->currency, currency) && add_stretch(&inquiry, &stretch, ret_amount, err) < 0) return -1;
    return 0;
}
