#include "billing/budget/watch.h"

#include "billing/books/api.h"
#include "common/base/log.h"
#include "proto/document/document.h"

#define TICK_MS 100
#define RETRY_MS 1000
/* Counts and saves at once. A tenant has at most one of each. */
#define WATCH_JOBS_MAX 8

struct saving {
    struct tenant_watch *watch;
    char *name;
    StoredBudgets *stored;
    uint64_t version;
};

void watch_touch(struct tenant_watch *watch) {
    map_put(&watch->set->unsettled, terms_tenant(&watch->terms), watch);
    task_schedule(&watch->set->settle);
}

void watch_note_change(struct tenant_watch *watch) {
    watch->version++;
    herald_note_change(watch->set->herald);
    watch_touch(watch);
}

void watch_restart(struct tenant_watch *watch) {
    struct terms terms = books_terms(watch->set->billing->books, terms_tenant(&watch->terms));
    const struct plan *old_plan = watch->stretch.plan;
    uint64_t now = second_now();
    terms_free(&watch->terms);
    watch->terms = terms;
    watch->stretch = terms_stretch(&terms, now);
    watch->expiry_second = watch->stretch.time.end;
    watch->cut_second = now + 1;
    MAP_FOREACH(entry, &watch->gauges) {
        struct gauge *gauge = entry->value;
        struct interval period = budget_period_at(&terms, gauge->budget->period, gauge->origin_second, now);
        if (period.start != gauge->period.start) watch_note_change(watch);
        gauge_restart(gauge, old_plan, period);
        watch->expiry_second = MIN(watch->expiry_second, period.end);
    }
    watch->count_is_due = true;
    watch->restart_count++;
    watch_touch(watch);
}

struct tenant_watch *watch_of(struct budgets *set, const char *tenant) {
    struct tenant_watch *watch = map_get(&set->watches, tenant);
    if (watch) return watch;
    map_put(&set->watches, tenant, watch = mem_new(struct tenant_watch));
    *watch = (struct tenant_watch){ set, books_terms(set->billing->books, tenant) };
    return watch;
}

static void free_watch(void *value) {
    struct tenant_watch *watch = value;
    terms_free(&watch->terms);
    map_clear(&watch->gauges, gauge_free);
    while (watch->retired_count) message_free(watch->retired[--watch->retired_count]);
    free(watch->retired);
    free(watch);
}

/* ---- Usage ---- */

static void add_piece(struct quantities *quantities, const Life *life, const struct sample *sample,
                      struct interval time) {
    struct sample piece = sample_cut(sample, time.start, time.end);
    struct usage usage = { 0 };
    if (!piece.seconds) return;
    usage_add(&usage, &piece);
    quantities_add(quantities, life, &usage);
}

void budgets_observe(void *ctx, const Life *life, const struct sample *sample) {
    struct budgets *set = ctx;
    struct tenant_watch *watch = map_get(&set->watches, life->placement->tenant);
    if (!watch || !watch->gauges.count) return;
    if (sample->second + sample->seconds > watch->expiry_second && second_now() >= watch->expiry_second)
        watch_restart(watch);
    MAP_FOREACH(entry, &watch->gauges) {
        struct gauge *gauge = entry->value;
        if (sample->second + sample->seconds <= gauge->period.start || !life_is_selected(life, &gauge->selection))
            continue;
        struct interval time = interval_common(gauge->period, watch->stretch.time);
        add_piece(&gauge->before_cut.present, life, sample, (struct interval){ time.start, watch->cut_second });
        add_piece(&gauge->after_cut, life, sample, (struct interval){ watch->cut_second, time.end });
        /* A count under way may or may not see it; and an earlier stretch has other prices. */
        bool is_of_earlier_stretch = sample->second < time.start && gauge->period.start < time.start;
        watch->count_is_due |= is_of_earlier_stretch || (watch->counting && sample->second < watch->cut_second);
    }
    if (!map_get(&set->unsettled, life->placement->tenant)) watch_touch(watch);
}

void budgets_recount(struct budgets *set, const char *tenant) {
    MAP_FOREACH_PREFIX(entry, &set->watches, tenant)
        if (!tenant[0] || text_equal(entry->key, tenant)) watch_restart(entry->value);
}

/* ---- Saving ---- */

void watch_end_job(struct tenant_watch *watch, const struct err *err) {
    if (err && err->reason != ERR_UNAVAILABLE && !text_equal(err->text, watch->failure.text))
        log_error("cannot keep up the budgets of %s: %s", terms_tenant(&watch->terms), err->text);
    if (err) watch->failure = *err;
    if (err) watch->not_before_ms = clock_monotonic_ms() + RETRY_MS;
    watch->set->job_count--;
    watch_touch(watch);
}

static int save(struct job *job, struct err *err) {
    const struct saving *saving = job->input;
    return document_put(job->billing->store, saving->name, saving->stored, STORE_REPLACE, err);
}

static void on_saved(void *ctx, const struct err *err) {
    scoped(drop_mem) struct saving *saving = ctx;
    saving->watch->saving = NULL;
    if (!err) saving->watch->saved_version = saving->version;
    watch_end_job(saving->watch, err);
    message_free(saving->stored);
    free(saving->name);
}

/* Once their months have been invoiced, the invoices have them. */
static void forget_old_caps(struct tenant_watch *watch) {
    const struct terms *terms = &watch->terms;
    size_t kept = 0;
    if (!terms->closing_count || !terms->closings[terms->closing_count - 1].complete) return;
    uint64_t open_from = terms_open_from(terms);
    for (size_t i = 0; i < watch->retired_count; i++) {
        if (watch->retired[i]->end_second > open_from)
            watch->retired[kept++] = watch->retired[i];
        else
            message_free(watch->retired[i]);
    }
    watch->retired_count = kept;
}

static void start_saving(struct tenant_watch *watch) {
    scoped(drop_mem) StoredBudget **budgets = mem_alloc(watch->gauges.count + 1, sizeof *budgets);
    StoredBudgets stored = BOTHY__INTERNAL__V1__STORED_BUDGETS__INIT;
    forget_old_caps(watch);
    MAP_FOREACH(entry, &watch->gauges) budgets[stored.n_budgets++] = gauge_store(entry->value);
    stored.budgets = budgets;
    stored.n_retired_caps = watch->retired_count;
    stored.retired_caps = watch->retired;
    struct saving *saving = watch->saving = mem_new(struct saving);
    *saving = (struct saving){ watch, mem_printf(BUDGETS_FOLDER "/%s", terms_tenant(&watch->terms)),
                               message_clone(&stored), watch->version };
    while (stored.n_budgets) message_free(budgets[--stored.n_budgets]);
    watch->set->job_count++;
    job_start(watch->set->billing, save, on_saved, saving, saving);
}

/* ---- The set ---- */

/* Returns whether it has nothing left that waits for its turn. */
static bool settle(struct tenant_watch *watch) {
    struct budgets *set = watch->set;
    bool is_exact = !watch->count_is_due && !watch->counting, has_changed = false;
    MAP_FOREACH(entry, &watch->gauges)
        has_changed |= gauge_judge(entry->value, watch->stretch.plan, is_exact, clock_wall_us());
    if (has_changed) watch_note_change(watch);
    watch->count_is_due &= watch->gauges.count > 0;
    bool may_start = clock_monotonic_ms() >= watch->not_before_ms && !set->billing->is_stopping;
    if (may_start && set->job_count < WATCH_JOBS_MAX && !watch->saving && watch->saved_version != watch->version)
        start_saving(watch);
    if (may_start && set->job_count < WATCH_JOBS_MAX && !watch->counting && watch->count_is_due &&
        set->billing->is_ready)
        count_start(watch);
    return (watch->saving || watch->saved_version == watch->version) && (watch->counting || !watch->count_is_due);
}

static void settle_all(void *ctx) {
    struct budgets *set = ctx;
    MAP_FOREACH(entry, &set->unsettled)
        if (settle(entry->value)) map_remove(&set->unsettled, entry->key);
    waiters_check(set);
}

static void on_tick(void *ctx) {
    struct budgets *set = ctx;
    uint64_t now = second_now();
    if (now != set->tick_second)
        MAP_FOREACH(entry, &set->watches)
            if (now >= ((struct tenant_watch *)entry->value)->expiry_second) watch_restart(entry->value);
    set->tick_second = now;
    settle_all(set);
}

static int take_stored(void *set, const char *name, void *message, struct err *err) {
    scoped(drop_message) StoredBudgets *stored = message;
    struct tenant_watch *watch = watch_of(set, text_after(name, BUDGETS_FOLDER "/"));
    for (size_t i = 0; i < stored->n_budgets; i++) {
        if (!stored->budgets[i]->budget) return document_damaged(name, err);
        gauge_free(map_put(&watch->gauges, stored->budgets[i]->budget->name, gauge_new(stored->budgets[i])));
    }
    watch->retired = mem_alloc(stored->n_retired_caps + 1, sizeof(void *));
    for (; watch->retired_count < stored->n_retired_caps; watch->retired_count++)
        watch->retired[watch->retired_count] = message_clone(stored->retired_caps[watch->retired_count]);
    watch_restart(watch);
    return 0;
}

struct budgets *budgets_new(struct billing *billing, struct err *err) {
    struct budgets *set = mem_new(struct budgets);
    set->billing = billing;
    set->settle = (struct task){ .loop = billing->loop, .run = settle_all, .ctx = set };
    set->tick = timer_new(billing->loop, on_tick, set);
    timer_repeat(set->tick, TICK_MS);
    if ((set->herald = herald_new(set, err)) &&
        document_each(billing->store, BUDGETS_FOLDER, &bothy__internal__v1__stored_budgets__descriptor, take_stored,
                      set, err) == 0)
        return set;
    billing->is_stopping = true;
    budgets_free(set);
    return NULL;
}

void budgets_free(struct budgets *set) {
    if (!set) return;
    waiters_check(set); /* Now that billing is stopping, it answers them all. */
    herald_free(set->herald);
    task_cancel(&set->settle);
    timer_free(set->tick);
    map_drop(&set->unsettled);
    map_clear(&set->watches, free_watch);
    free(set);
}
