/* BudgetService. */
#include "billing/books/api.h"
#include "billing/budget/watch.h"
#include "billing/page.h"

/* For the change to be saved and the budget counted; and then for the nodes. */
#define WAIT_MS 60000
#define CONFIRM_MS 1000

struct waiter {
    LIST_ENTRY(waiter) link;
    struct call *call;
    struct tenant_watch *watch;
    const char *name; /* Of the budget that was set, lent by the call; or NULL. */
    uint64_t version, deadline_ms;
    bool awaits_nodes;
};

static void reply(const struct waiter *waiter, const struct gauge *gauge) {
    if (!waiter->name)
        return call_reply(waiter->call,
                          &(Bothy__V1__BudgetServiceDeleteResponse)BOTHY__V1__BUDGET_SERVICE_DELETE_RESPONSE__INIT);
    Bothy__V1__BudgetServiceSetResponse response = BOTHY__V1__BUDGET_SERVICE_SET_RESPONSE__INIT;
    scoped(drop_message) Budget *budget = response.budget =
        gauge ? gauge_describe(gauge, waiter->watch->stretch.plan) : NULL;
    if (!gauge) return call_refuse(waiter->call, ERR_ABORTED, "the budget was deleted while it was being set");
    call_reply(waiter->call, &response);
}

static bool try_answer(struct waiter *waiter, uint64_t now_ms) {
    const struct tenant_watch *watch = waiter->watch;
    const struct gauge *gauge = waiter->name ? map_get(&watch->gauges, waiter->name) : NULL;
    bool is_judged = !gauge || (gauge->is_counted && !map_get(&watch->set->unsettled, terms_tenant(&watch->terms)));
    if (!waiter->awaits_nodes && watch->saved_version >= waiter->version && is_judged) {
        waiter->awaits_nodes = true;
        waiter->deadline_ms = now_ms + CONFIRM_MS;
    }
    /* A hold is lifted only on an exact count. */
    bool is_final = (!gauge || !gauge_holds(gauge) || !(watch->counting || watch->count_is_due)) &&
                    herald_is_confirmed(watch->set->herald);
    bool is_over = now_ms >= waiter->deadline_ms || watch->set->billing->is_stopping || call_peer_closed(waiter->call);
    if (waiter->awaits_nodes && (is_final || is_over))
        reply(waiter, gauge);
    else if (is_over)
        call_refuse(waiter->call, ERR_UNAVAILABLE, "the change is not saved and in force yet%s%s; try again",
                    watch->failure.reason ? ": " : "", watch->failure.text);
    return is_over || (waiter->awaits_nodes && is_final);
}

void waiters_check(struct budgets *set) {
    uint64_t now_ms = clock_monotonic_ms();
    for (struct waiter *waiter = LIST_FIRST(&set->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (!try_answer(waiter, now_ms)) continue;
        LIST_REMOVE(waiter, link);
        free(waiter);
    }
}

/* Their number is bounded by the calls that the bus admits. */
static void await_change(struct tenant_watch *watch, struct call *call, const char *name) {
    watch_note_change(watch);
    struct waiter *waiter = mem_new(struct waiter);
    *waiter = (struct waiter){ .call = call,
                               .watch = watch,
                               .name = name,
                               .version = watch->version,
                               .deadline_ms = clock_monotonic_ms() + WAIT_MS };
    LIST_INSERT_HEAD(&watch->set->waiters, waiter, link);
}

static int check_owner(const struct gauge *gauge, const CallHeader *caller, struct err *err) {
    if (!gauge || !gauge->budget->by_operator || caller->by_operator) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0,
                   "the operator set the budget \"%s\", and only the operator can change it", gauge->budget->name);
}

/* Its overshoot is credited when the month is closed, and so needs a record of it. */
static void retire(struct tenant_watch *watch, const struct gauge *gauge) {
    uint64_t now = second_now();
    bool may_have_overshoot = gauge->was_exhausted || watch->counting || watch->count_is_due;
    if (!gauge->budget->hard || !may_have_overshoot || now <= gauge->start_second ||
        watch->retired_count >= RETIRED_CAPS_MAX)
        return;
    watch->retired = mem_resize(watch->retired, watch->retired_count + 1, sizeof(void *));
    watch->retired[watch->retired_count++] = stored_cap_of(gauge, now);
}

static void set_budget(struct tenant_watch *watch, struct gauge *gauge, Budget *budget) {
    StoredBudget fresh = BOTHY__INTERNAL__V1__STORED_BUDGET__INIT;
    fresh.budget = budget;
    fresh.origin_second = second_now();
    fresh.start_second = fresh.origin_second + 1;
    if (!gauge || !budget_has_same_scope(gauge->budget, budget)) {
        if (gauge) retire(watch, gauge);
        gauge_free(map_put(&watch->gauges, budget->name, gauge_new(&fresh)));
        return watch_restart(watch);
    }
    if (!text_equal(gauge->budget->amount, budget->amount) || !gauge->budget->hard != !budget->hard) {
        retire(watch, gauge);
        gauge->start_second = fresh.start_second;
        gauge->was_exhausted = false;
    }
    gauge_set(gauge, budget);
}

void api_budget_set(void *ctx, struct call *call, const void *message) {
    struct billing *billing = ctx;
    const Bothy__V1__BudgetServiceSetRequest *request = message;
    const CallHeader *caller = call_header(call);
    struct tenant_watch *watch = watch_of(billing->budgets, caller->tenant);
    if (!watch->stretch.plan) watch_restart(watch);
    struct gauge *gauge = map_get(&watch->gauges, request->name);
    struct err err;
    scoped(drop_message) Budget *checked = budget_from_request(request, watch->stretch.plan->currency, &err);
    if (!checked || check_owner(gauge, caller, &err) < 0) return call_close(call, &err);
    if (!gauge && watch->gauges.count >= BUDGETS_MAX)
        return call_refuse(call, ERR_RESOURCE_EXHAUSTED, "a tenant has at most %d budgets; delete one first",
                           BUDGETS_MAX);
    Budget budget = *checked;
    budget.tenant = caller->tenant;
    budget.by_operator = caller->by_operator;
    set_budget(watch, gauge, &budget);
    await_change(watch, call, request->name);
}

void api_budget_delete(void *ctx, struct call *call, const void *message) {
    struct billing *billing = ctx;
    const Bothy__V1__BudgetServiceDeleteRequest *request = message;
    struct tenant_watch *watch = map_get(&billing->budgets->watches, call_header(call)->tenant);
    const struct gauge *gauge = watch ? map_get(&watch->gauges, request->budget) : NULL;
    struct err err;
    if (!gauge)
        return call_refuse(call, ERR_BUDGET_NOT_FOUND, "there is no budget \"%.80s\"; `bothy budget ls` lists them",
                           request->budget);
    if (check_owner(gauge, call_header(call), &err) < 0) return call_close(call, &err);
    retire(watch, gauge);
    gauge_free(map_remove(&watch->gauges, request->budget));
    await_change(watch, call, NULL);
}

void api_budget_list(void *ctx, struct call *call, const void *message) {
    struct billing *billing = ctx;
    const Bothy__V1__BudgetServiceListRequest *request = message;
    const struct tenant_watch *watch = map_get(&billing->budgets->watches, call_header(call)->tenant);
    Budget *budgets[BUDGETS_MAX];
    size_t size = MIN(page_size_of(request->page_size), BUDGETS_MAX);
    Bothy__V1__BudgetServiceListResponse response = BOTHY__V1__BUDGET_SERVICE_LIST_RESPONSE__INIT;
    response.budgets = budgets;
    const struct map_entry *entry = watch ? map_next(&watch->gauges, "", request->page_token) : NULL;
    for (; entry && response.n_budgets < size; entry = map_next(&watch->gauges, "", entry->key))
        budgets[response.n_budgets++] = gauge_describe(entry->value, watch->stretch.plan);
    if (entry && response.n_budgets) response.next_page_token = budgets[response.n_budgets - 1]->name;
    call_reply(call, &response);
    while (response.n_budgets) message_free(budgets[--response.n_budgets]);
}
