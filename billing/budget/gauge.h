/* One budget, and what has been spent under it. Pure.
 *
 * Spending is known in two halves, which meet at the cut: a count of the ledger gives the seconds before it, and those
 * from it on are added as they arrive. A late sample from before the cut is added too, and is in the next count. */
#pragma once

#include "billing/price/terms.h"

#define BUDGET_PERIOD(name) BOTHY__V1__BUDGET_PERIOD__BUDGET_PERIOD_##name
#define ALERTS_MAX 10
#define EXHAUSTED_PERCENT 100
#define NOTICE_UNSENT UINT64_MAX

typedef Bothy__V1__Budget Budget;
typedef Bothy__Internal__V1__StoredBudget StoredBudget;

/* Of the seconds before the cut. */
struct count {
    money earlier;             /* Before the present stretch. */
    struct quantities present; /* In it. */
};

struct gauge {
    Budget *budget;      /* Only what was set. */
    Selection selection; /* It borrows from that. */
    money amount;
    uint64_t origin_second, start_second; /* As in Cap. */
    struct interval period;
    bool was_exhausted;

    bool is_counted;
    struct count before_cut;
    struct quantities after_cut;

    struct alert {
        uint32_t percent;
        int64_t time_us; /* 0 until it is reached. */
        uint64_t notice; /* NOTICE_UNSENT; then the number of the message that had it; and 0 once that is confirmed. */
    } alerts[ALERTS_MAX + 1]; /* In order, and the last is at 100. */
    size_t alert_count;
};

struct interval budget_period_at(const struct terms *terms, Bothy__V1__BudgetPeriod period, uint64_t origin_second,
                                 uint64_t second);

/* Checks the request, and returns what it sets, for message_free. */
Budget *budget_from_request(const Bothy__V1__BudgetServiceSetRequest *request, const char *currency, struct err *err);
bool budget_has_same_scope(const Budget *a, const Budget *b); /* And period. */

struct gauge *gauge_new(const StoredBudget *stored);
void gauge_free(void *gauge);
void gauge_set(struct gauge *gauge, const Budget *budget); /* One of the same scope. */
StoredBudget *gauge_store(const struct gauge *gauge);      /* For message_free, as is the next. */
Budget *gauge_describe(const struct gauge *gauge, const struct plan *plan);

/* `plan` is that of the present stretch. */
money gauge_spent(const struct gauge *gauge, const struct plan *plan);
static inline bool gauge_holds(const struct gauge *gauge) {
    return gauge->budget->hard && gauge->alerts[gauge->alert_count - 1].time_us;
}
/* For a new cut, in that period. What is known so far stands in until the count. */
void gauge_restart(struct gauge *gauge, const struct plan *old_plan, struct interval period);
/* Raises the alerts that have been reached. If the figure is exact, it also takes back those that no longer are.
 * Returns whether any changed. */
bool gauge_judge(struct gauge *gauge, const struct plan *plan, bool is_exact, int64_t now_us);

/* The caller frees these sentences. */
char *gauge_hold_message(const struct gauge *gauge, const char *currency);
char *gauge_alert_message(const struct gauge *gauge, uint32_t percent, const char *currency);
