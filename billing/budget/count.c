/* Counts what each of a tenant's budgets had spent before the cut, in one reading of the ledger. */
#include "billing/budget/watch.h"
#include "billing/job.h"

struct tally {
    char name[NAME_CHARS_MAX + 1];
    Selection *selection;
    uint64_t start_second;
    struct count count;
};

/* The job has only copies. */
struct counting {
    struct tenant_watch *watch;
    uint64_t restart_count, cut_second;
    struct terms terms;
    struct interval time; /* Of the stretch that is being read. */
    size_t count;
    struct tally tallies[];
};

static int add_part(void *ctx, struct part *part, struct err *err) {
    struct counting *counting = ctx;
    if (!part_life(part, err)) return -1;
    for (struct tally *tally = counting->tallies; tally < counting->tallies + counting->count; tally++) {
        struct usage usage;
        if (!life_is_selected(part->life, tally->selection)) continue;
        if (part_sum(part, interval_common(counting->time, (struct interval){ tally->start_second, UINT64_MAX }),
                     &usage, err) < 0)
            return -1;
        quantities_add(&tally->count.present, part->life, &usage);
    }
    return 1;
}

static int count(struct job *job, struct err *err) {
    struct counting *counting = job->input;
    struct range all = { { counting->cut_second - 1, counting->cut_second }, 0, EVERY_PAGE };
    for (size_t i = 0; i < counting->count; i++)
        all.time.start = MIN(all.time.start, counting->tallies[i].start_second);
    scoped(pages_free) struct pages pages = { 0 };
    if (ledger_list(job->ledger, terms_tenant(&counting->terms), all, &pages, err) < 0) return -1;
    const char *currency = terms_stretch(&counting->terms, counting->cut_second - 1).plan->currency;
    STRETCH_FOREACH(stretch, &counting->terms, all.time) {
        counting->time = interval_common(stretch.time, all.time);
        if (!text_equal(stretch.plan->currency, currency)) continue;
        if (ledger_scan(job->ledger, &pages, (struct scan){ { counting->time, 0, EVERY_PAGE } }, add_part, counting,
                        err) < 0)
            return -1;
        for (size_t i = 0; stretch.time.end < all.time.end && i < counting->count; i++) {
            struct count *sum = &counting->tallies[i].count;
            *sum = (struct count){ .earlier = sum->earlier + plan_list_cost(stretch.plan, &sum->present) };
        }
    }
    return 0;
}

/* A count that a late sample has crossed may lack that, so it lowers no figure. Another is due. */
static void take_results(const struct counting *counting) {
    struct tenant_watch *watch = counting->watch;
    for (const struct tally *tally = counting->tallies; tally < counting->tallies + counting->count; tally++) {
        struct gauge *gauge = map_get(&watch->gauges, tally->name);
        if (!gauge) continue;
        struct count before = gauge->before_cut;
        money spent = gauge_spent(gauge, watch->stretch.plan);
        gauge->before_cut = tally->count;
        if (watch->count_is_due && gauge_spent(gauge, watch->stretch.plan) < spent) gauge->before_cut = before;
        gauge->is_counted = true;
    }
}

static void on_counted(void *ctx, const struct err *err) {
    scoped(drop_mem) struct counting *counting = ctx;
    struct tenant_watch *watch = counting->watch;
    if (!err && counting->restart_count == watch->restart_count) take_results(counting);
    watch->count_is_due |= err != NULL;
    watch->counting = NULL;
    watch_end_job(watch, err);
    for (size_t i = 0; i < counting->count; i++) message_free(counting->tallies[i].selection);
    terms_free(&counting->terms);
}

static void on_caught_up(void *ctx, const redisReply *reply, const struct err *err) {
    struct counting *counting = ctx;
    if (err) return on_counted(counting, err);
    job_start(counting->watch->set->billing, count, on_counted, counting, counting);
}

void count_start(struct tenant_watch *watch) {
    struct billing *billing = watch->set->billing;
    struct counting *counting = watch->counting =
        mem_alloc(1, sizeof *counting + watch->gauges.count * sizeof(struct tally));
    *counting = (struct counting){ watch, watch->restart_count, watch->cut_second,
                                   books_terms(billing->books, terms_tenant(&watch->terms)) };
    MAP_FOREACH(entry, &watch->gauges) {
        const struct gauge *gauge = entry->value;
        struct tally *tally = &counting->tallies[counting->count++];
        *tally = (struct tally){ .selection = message_clone(&gauge->selection), .start_second = gauge->period.start };
        text_copy(tally->name, entry->key);
    }
    watch->count_is_due = false;
    watch->set->job_count++;
    /* The samples that have been observed are in commits that went before this. */
    redis_call(billing->redis, on_caught_up, counting, "PING");
}
