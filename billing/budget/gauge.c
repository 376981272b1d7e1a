#include "billing/budget/gauge.h"

#include "common/base/mem.h"

struct interval budget_period_at(const struct terms *terms, Bothy__V1__BudgetPeriod period, uint64_t origin_second,
                                 uint64_t second) {
    if (period == BUDGET_PERIOD(TOTAL)) return (struct interval){ origin_second, UINT64_MAX };
    return period == BUDGET_PERIOD(DAY) ? terms_day_at(terms, second)
                                        : terms_month(terms, terms_month_at(terms, second));
}

static int check_request(const Bothy__V1__BudgetServiceSetRequest *request, struct err *err) {
    if (name_check("a budget's name", request->name, err) < 0 ||
        (request->project[0] && name_check("a project's name", request->project, err) < 0) ||
        (request->workspace[0] && name_check("a workspace's name", request->workspace, err) < 0) ||
        name_check_labels(MESSAGE_PAIRS(request->labels), request->n_labels, err) < 0)
        return -1;
    if ((unsigned)request->period > BUDGET_PERIOD(TOTAL))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "period %d is unknown; use a month, a day or a total",
                       (int)request->period);
    bool are_valid = request->n_alert_percents <= ALERTS_MAX;
    for (size_t i = 0; i < request->n_alert_percents; i++)
        are_valid &= request->alert_percents[i] >= 1 && request->alert_percents[i] <= EXHAUSTED_PERCENT;
    return are_valid ? 0
                     : err_set(err, ERR_INVALID_ARGUMENT, 0, "a budget has up to %d alerts, each at 1 to 100 percent",
                               ALERTS_MAX);
}

Budget *budget_from_request(const Bothy__V1__BudgetServiceSetRequest *request, const char *currency, struct err *err) {
    money amount;
    if (check_request(request, err) < 0 || money_parse(request->amount, currency, &amount, err) < 0) return NULL;
    if (!amount) {
        err_set(err, ERR_INVALID_ARGUMENT, 0,
                "a budget's amount must be over 0; the operator can suspend a tenant instead");
        return NULL;
    }
    static const uint32_t defaults[] = { 50, 80 };
    const uint32_t *given = request->n_alert_percents ? request->alert_percents : defaults;
    uint32_t percents[ALERTS_MAX + 1];
    struct decimal amount_text = money_text(amount, currency);
    Budget budget = BOTHY__V1__BUDGET__INIT;
    for (uint32_t percent = 1; percent <= EXHAUSTED_PERCENT; percent++) {
        bool is_given = percent == EXHAUSTED_PERCENT;
        for (size_t i = 0; i < (request->n_alert_percents ?: COUNT_OF(defaults)); i++) is_given |= given[i] == percent;
        if (is_given) percents[budget.n_alert_percents++] = percent;
    }
    budget.name = request->name;
    budget.project = request->project;
    budget.workspace = request->workspace;
    budget.n_labels = request->n_labels;
    budget.labels = (void *)request->labels; /* Every map's entries have one layout. */
    budget.amount = amount_text.text;
    budget.period = request->period ?: BUDGET_PERIOD(MONTH);
    budget.hard = request->hard;
    budget.alert_percents = percents;
    return message_clone(&budget);
}

bool budget_has_same_scope(const Budget *a, const Budget *b) {
    bool is_same = text_equal(a->project, b->project) && text_equal(a->workspace, b->workspace) &&
                   a->period == b->period && a->n_labels == b->n_labels;
    for (size_t i = 0; is_same && i < a->n_labels; i++) {
        const char *value = message_pairs_get(MESSAGE_PAIRS(b->labels), b->n_labels, a->labels[i]->key);
        is_same = value && text_equal(value, a->labels[i]->value);
    }
    return is_same;
}

static const struct alert *find_alert(const struct gauge *gauge, uint32_t percent) {
    for (size_t i = 0; i < gauge->alert_count; i++)
        if (gauge->alerts[i].percent == percent) return &gauge->alerts[i];
    return NULL;
}

void gauge_set(struct gauge *gauge, const Budget *budget) {
    struct gauge old = *gauge;
    gauge->budget = message_clone(budget);
    message_free(old.budget);
    gauge->selection = (Selection)BOTHY__INTERNAL__V1__SELECTION__INIT;
    gauge->selection.project = gauge->budget->project;
    gauge->selection.workspace = gauge->budget->workspace;
    gauge->selection.n_labels = gauge->budget->n_labels;
    gauge->selection.labels = (void *)gauge->budget->labels;
    gauge->amount = money_read(gauge->budget->amount);
    gauge->alert_count = MAX(MIN(gauge->budget->n_alert_percents, ALERTS_MAX + 1), 1);
    for (size_t i = 0; i < gauge->alert_count; i++) {
        uint32_t percent = i + 1 < gauge->alert_count ? gauge->budget->alert_percents[i] : EXHAUSTED_PERCENT;
        const struct alert *known = find_alert(&old, percent);
        gauge->alerts[i] = known ? *known : (struct alert){ percent };
    }
}

struct gauge *gauge_new(const StoredBudget *stored) {
    struct gauge *gauge = mem_new(struct gauge);
    Budget budget = *stored->budget;
    *gauge = (struct gauge){ .origin_second = stored->origin_second,
                             .start_second = stored->start_second,
                             .was_exhausted = stored->was_exhausted };
    if (budget.start_time) gauge->period.start = (uint64_t)budget.start_time->seconds;
    for (; gauge->alert_count < MIN(budget.n_alerts, ALERTS_MAX + 1); gauge->alert_count++) {
        const Bothy__V1__BudgetAlert *reached = budget.alerts[gauge->alert_count];
        struct alert *alert = &gauge->alerts[gauge->alert_count];
        *alert = (struct alert){ reached->percent, reached->time ? timestamp_us(reached->time) : 0 };
        for (size_t i = 0; i < stored->n_unannounced_percents; i++)
            if (stored->unannounced_percents[i] == alert->percent) alert->notice = NOTICE_UNSENT;
    }
    budget.n_alerts = 0;
    budget.start_time = budget.end_time = NULL;
    budget.holding = false;
    gauge_set(gauge, &budget);
    return gauge;
}

void gauge_free(void *value) {
    struct gauge *gauge = value;
    if (gauge) message_free(gauge->budget);
    free(gauge);
}

money gauge_spent(const struct gauge *gauge, const struct plan *plan) {
    struct quantities present = gauge->before_cut.present;
    for (enum meter meter = 0; meter < METER_COUNT; meter++) present.raw[meter] += gauge->after_cut.raw[meter];
    return gauge->before_cut.earlier + (plan ? plan_list_cost(plan, &present) : 0);
}

/* With no plan, it leaves out what follows from that. */
Budget *gauge_describe(const struct gauge *gauge, const struct plan *plan) {
    Bothy__V1__BudgetAlert alerts[ALERTS_MAX + 1], *pointers[ALERTS_MAX + 1];
    Google__Protobuf__Timestamp times[ALERTS_MAX + 1], start = timestamp_of_second(gauge->period.start), end;
    Budget budget = *gauge->budget;
    budget.alerts = pointers;
    for (const struct alert *alert = gauge->alerts; alert < gauge->alerts + gauge->alert_count; alert++) {
        if (!alert->time_us) continue;
        size_t at = budget.n_alerts++;
        bothy__v1__budget_alert__init(pointers[at] = &alerts[at]);
        times[at] = timestamp_from_us(alert->time_us);
        alerts[at].percent = alert->percent;
        alerts[at].time = &times[at];
    }
    struct decimal spent;
    if (plan) budget.currency = (char *)plan->currency;
    if (plan && gauge->is_counted) {
        spent = money_text(gauge_spent(gauge, plan), plan->currency);
        budget.spent = spent.text;
    }
    if (gauge->period.end != UINT64_MAX) {
        end = timestamp_of_second(gauge->period.end);
        budget.end_time = &end;
    }
    budget.start_time = &start;
    budget.holding = gauge_holds(gauge);
    return message_clone(&budget);
}

StoredBudget *gauge_store(const struct gauge *gauge) {
    uint32_t unannounced[ALERTS_MAX + 1];
    StoredBudget stored = BOTHY__INTERNAL__V1__STORED_BUDGET__INIT;
    scoped(drop_message) Budget *budget = stored.budget = gauge_describe(gauge, NULL);
    stored.origin_second = gauge->origin_second;
    stored.start_second = gauge->start_second;
    stored.was_exhausted = gauge->was_exhausted;
    stored.unannounced_percents = unannounced;
    for (size_t i = 0; i < gauge->alert_count; i++)
        if (gauge->alerts[i].notice) unannounced[stored.n_unannounced_percents++] = gauge->alerts[i].percent;
    return message_clone(&stored);
}

void gauge_restart(struct gauge *gauge, const struct plan *old_plan, struct interval period) {
    bool goes_on = period.start == gauge->period.start;
    gauge->before_cut = (struct count){ .earlier = goes_on ? gauge_spent(gauge, old_plan) : 0 };
    gauge->after_cut = (struct quantities){ 0 };
    gauge->period = period;
    for (size_t i = 0; !goes_on && i < gauge->alert_count; i++)
        gauge->alerts[i] = (struct alert){ gauge->alerts[i].percent };
}

bool gauge_judge(struct gauge *gauge, const struct plan *plan, bool is_exact, int64_t now_us) {
    money spent = gauge_spent(gauge, plan);
    bool has_changed = false;
    for (struct alert *alert = gauge->alerts; alert < gauge->alerts + gauge->alert_count; alert++) {
        bool is_reached = spent >= gauge->amount / EXHAUSTED_PERCENT * alert->percent;
        if (is_reached == (alert->time_us != 0) || (!is_reached && !is_exact)) continue;
        *alert = (struct alert){ alert->percent, is_reached ? now_us : 0, is_reached ? NOTICE_UNSENT : 0 };
        has_changed = true;
    }
    gauge->was_exhausted |= gauge_holds(gauge);
    return has_changed;
}

static const char *period_words(const struct gauge *gauge) {
    return gauge->budget->period == BUDGET_PERIOD(TOTAL) ? "in all"
           : gauge->budget->period == BUDGET_PERIOD(DAY) ? "a day"
                                                         : "a month";
}

char *gauge_hold_message(const struct gauge *gauge, const char *currency) {
    const Budget *budget = gauge->budget;
    bool ends = gauge->period.end != UINT64_MAX;
    return mem_printf("the budget \"%s\" of %s %s %s is spent, and nothing under it runs%s%s; %s can raise it with "
                      "`bothy budget set`",
                      budget->name, budget->amount, currency, period_words(gauge), ends ? " until " : "",
                      ends ? clock_format((int64_t)gauge->period.end * US_PER_S).text : "",
                      budget->by_operator ? "the operator" : "an admin or finance");
}

char *gauge_alert_message(const struct gauge *gauge, uint32_t percent, const char *currency) {
    if (percent == EXHAUSTED_PERCENT && gauge->budget->hard) return gauge_hold_message(gauge, currency);
    return mem_printf("%u%% of the budget \"%s\" of %s %s %s is spent", percent, gauge->budget->name,
                      gauge->budget->amount, currency, period_words(gauge));
}
