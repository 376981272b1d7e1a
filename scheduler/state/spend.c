#include "scheduler/state/spend.h"

#include "proto/wire/caller.h"
#include "proto/wire/field.h"
#include "proto/wire/shared_keys.h"

#include <inttypes.h>
#include <sys/param.h>

#define TOKENS_PER_PRICE 1000000

typedef Bothy__V1__TaskSpend TaskSpend;
typedef Bothy__V1__ModelTokens ModelTokens;
typedef Bothy__Internal__V1__TaskTotal TaskTotal;

uint64_t spend_add_counts(uint64_t a, uint64_t b) { return a + MIN(b, UINT64_MAX - a); }

/* ---- Billing's totals ---- */

TaskTotals *spend_totals(const struct state *state, const StoredTask *stored) {
    return map_get(&state->task_totals, state_key(stored->tenant, stored->name).text) ?: stored->totals;
}

void spend_take_totals(struct state *state, const StoredTask *stored, const struct map *totals, const char *currency) {
    const TaskTotals *old = spend_totals(state, stored);
    scoped(map_drop) struct map highest = { 0 };
    MAP_FOREACH(entry, totals) map_put(&highest, entry->key, entry->value);
    for (size_t i = 0; old && i < old->n_totals; i++) {
        const uint64_t *now = map_get(totals, old->totals[i]->name);
        if (!now || *now < old->totals[i]->value) map_put(&highest, old->totals[i]->name, &old->totals[i]->value);
    }
    scoped(drop_mem) TaskTotal *items = mem_alloc(highest.count + 1, sizeof *items);
    scoped(drop_mem) TaskTotal **pointers = mem_alloc(highest.count + 1, sizeof *pointers);
    TaskTotals new = BOTHY__INTERNAL__V1__TASK_TOTALS__INIT;
    new.totals = pointers;
    new.currency = (char *)(currency[0] || !old ? currency : old->currency);
    MAP_FOREACH(entry, &highest) {
        TaskTotal *item = pointers[new.n_totals] = &items[new.n_totals];
        bothy__internal__v1__task_total__init(item);
        item->name = entry->key;
        item->value = *(const uint64_t *)entry->value;
        new.n_totals++;
    }
    if (old ? message_equal(old, &new) : !new.n_totals && !currency[0]) return;
    struct key key = state_key(stored->tenant, stored->name);
    if (stored->task->state == TASK_STATE(RUNNING))
        return message_free(map_put(&state->task_totals, key.text, message_clone(&new)));
    StoredTask changed = *stored;
    changed.totals = &new;
    state_put(state, KIND_TASK, &changed);
}

/* ---- Sums ---- */

struct sum {
    TaskSpend counts;
    ModelTokens measured, reported;
    uint64_t time_ms;
    nano amount;
    struct map costs; /* By name: nano. */
    const char *currency;
};
#define SUM_INIT \
    ((struct sum){ BOTHY__V1__TASK_SPEND__INIT, BOTHY__V1__MODEL_TOKENS__INIT, BOTHY__V1__MODEL_TOKENS__INIT, \
                   .currency = "" })

static void sum_free(struct sum *sum) { map_clear(&sum->costs, free); }

static void add_to_field(void *message, const char *name, uint64_t more) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(((ProtobufCMessage *)message)->descriptor, name);
    uint64_t *count = field && field->type == PROTOBUF_C_TYPE_UINT64 ? field_at(message, field->offset) : NULL;
    if (count) *count = spend_add_counts(*count, more);
}

static void add_tokens(ModelTokens *sum, const ModelTokens *more) {
    sum->input = spend_add_counts(sum->input, more->input);
    sum->output = spend_add_counts(sum->output, more->output);
    sum->cached = spend_add_counts(sum->cached, more->cached);
}

static void add_cost(struct sum *sum, const char *name, nano amount) {
    if (!amount) return;
    nano *cost = map_get(&sum->costs, name);
    if (!cost) map_put(&sum->costs, name, cost = mem_new(nano));
    *cost += amount;
    sum->amount += amount;
}

static nano price_tokens(uint64_t count, const char *price) {
    return decimal_read(price, NANO_PLACES) * count / TOKENS_PER_PRICE;
}

static uint64_t run_ms(const StoredTask *stored, int64_t now_us) {
    return stored->run_ms + (stored->round_start_us ? (uint64_t)MAX(now_us - stored->round_start_us, 0) / 1000 : 0);
}

/* Returns what that task has cost. */
static nano sum_add(struct sum *sum, const struct state *state, const StoredTask *stored, int64_t now_us) {
    const TaskTotals *totals = spend_totals(state, stored);
    const Bothy__V1__ModelPrices *prices = stored->task->model_prices;
    ModelTokens tokens = BOTHY__V1__MODEL_TOKENS__INIT;
    nano before = sum->amount;
    for (size_t i = 0; totals && i < totals->n_totals; i++) {
        const TaskTotal *total = totals->totals[i];
        const char *meter = text_after(total->name, TOTAL_COST), *kind = text_after(total->name, TOTAL_TOKENS);
        if (meter) add_cost(sum, meter, total->value);
        kind ? add_to_field(&tokens, kind, total->value) : add_to_field(&sum->counts, total->name, total->value);
    }
    if (totals && totals->currency[0]) sum->currency = totals->currency;
    add_tokens(&sum->measured, &tokens);
    if (stored->reported_tokens) {
        add_tokens(&sum->reported, stored->reported_tokens);
        add_tokens(&tokens, stored->reported_tokens);
    }
    if (prices) {
        add_cost(sum, "model_input", price_tokens(tokens.input, prices->input));
        add_cost(sum, "model_output", price_tokens(tokens.output, prices->output));
        add_cost(sum, "model_cached", price_tokens(tokens.cached, prices->cached));
    }
    sum->time_ms += run_ms(stored, now_us);
    return sum->amount - before;
}

static int larger_first(const void *a, const void *b) {
    const struct map_entry *one = *(struct map_entry *const *)a, *other = *(struct map_entry *const *)b;
    nano difference = *(const nano *)other->value - *(const nano *)one->value;
    return difference ? (difference > 0) - (difference < 0) : strcmp(one->key, other->key);
}

static TaskSpend *sum_describe(struct sum *sum) {
    struct line {
        const struct map_entry *entry;
        Bothy__V1__TaskCost cost;
        struct decimal amount;
    };
    scoped(drop_mem) struct line *lines = mem_alloc(sum->costs.count + 1, sizeof *lines);
    scoped(drop_mem) Bothy__V1__TaskCost **costs = mem_alloc(sum->costs.count + 1, sizeof *costs);
    TaskSpend spend = sum->counts;
    MAP_FOREACH(entry, &sum->costs) lines[spend.n_costs++].entry = entry;
    qsort(lines, spend.n_costs, sizeof *lines, larger_first);
    for (size_t i = 0; i < spend.n_costs; i++) {
        bothy__v1__task_cost__init(costs[i] = &lines[i].cost);
        lines[i].amount = nano_text(*(const nano *)lines[i].entry->value);
        costs[i]->name = (char *)lines[i].entry->key;
        costs[i]->amount = lines[i].amount.text;
    }
    Google__Protobuf__Duration time = duration_from_ms(sum->time_ms);
    struct decimal amount = nano_text(sum->amount);
    spend.time = &time;
    spend.amount = amount.text;
    spend.currency = (char *)sum->currency;
    spend.costs = costs;
    spend.measured_tokens = &sum->measured;
    spend.reported_tokens = &sum->reported;
    return message_clone(&spend);
}

TaskSpend *spend_describe(const struct state *state, const StoredTask *stored, int64_t now_us) {
    scoped(sum_free) struct sum sum = SUM_INIT;
    sum_add(&sum, state, stored, now_us);
    return sum_describe(&sum);
}

/* ---- Budgets ---- */

static uint64_t budget_ms(const TaskBudget *budget) {
    uint64_t ms = 0;
    (void)duration_to_ms(budget->time, "", &ms, &(struct err){ 0 });
    return ms;
}

uint64_t spend_time_left_ms(const StoredTask *stored, int64_t now_us) {
    uint64_t allowed_ms = budget_ms(stored->task->budget);
    return allowed_ms - MIN(run_ms(stored, now_us), allowed_ms);
}

const char *spend_find_limit(const struct state *state, const StoredTask *stored, const TaskBudget *budget,
                             int64_t now_us, struct err *err) {
    scoped(sum_free) struct sum sum = SUM_INIT;
    sum_add(&sum, state, stored, now_us);
    add_tokens(&sum.measured, &sum.reported);
    uint64_t tokens = spend_add_counts(spend_add_counts(sum.measured.input, sum.measured.output), sum.measured.cached);
#define REACHED(reason, ...) (err_set(err, ERR_OVER_BUDGET, 0, "it has reached its budget of " __VA_ARGS__), reason)
    if (budget->model_tokens && tokens >= budget->model_tokens)
        return REACHED("MODEL_TOKEN_BUDGET", "%" PRIu64 " model tokens", budget->model_tokens);
    if (budget->amount[0] && sum.amount >= decimal_read(budget->amount, NANO_PLACES))
        return REACHED("MONEY_BUDGET", "%s%s%s", budget->amount, sum.currency[0] ? " " : "", sum.currency);
    if (budget->tool_calls && sum.counts.tool_calls >= budget->tool_calls)
        return REACHED("TOOL_CALL_BUDGET", "%" PRIu64 " tool calls", budget->tool_calls);
    if (sum.time_ms >= budget_ms(budget)) return REACHED("TIME_BUDGET", "%g seconds", (double)budget_ms(budget) / 1000);
#undef REACHED
    return NULL;
}

/* ---- Comparing ---- */

struct group {
    Bothy__V1__TaskGroup counts;
    struct sum sum;
    nano closed_amount, wasted_amount;
};

static void group_free(void *group) {
    sum_free(&((struct group *)group)->sum);
    free(group);
}

static void drop_groups(struct map *groups) { map_clear(groups, group_free); }

/* NULL for a way of grouping that there is not. */
static const char *key_of(const Task *task, const char *by) {
    const char *label = text_after(by, "label:");
    if (label) return message_pairs_get(MESSAGE_PAIRS(task->labels), task->n_labels, label) ?: "";
    if (text_equal(by, "task")) return task->id;
    static const char *const fields[] = { "project", "workspace", "owner", "creator" };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (text_equal(by[0] ? by : fields[0], fields[i])) return message_get_string(task, fields[i]);
    return NULL;
}

static void group_add(struct group *group, const struct state *state, const StoredTask *stored, int64_t now_us) {
    const Task *task = stored->task;
    nano amount = sum_add(&group->sum, state, stored, now_us);
    group->counts.task_count++;
    group->counts.accepted_count += task->state == TASK_STATE(ACCEPTED);
    group->counts.rolled_back_count += task->state == TASK_STATE(ROLLED_BACK);
    group->counts.open_count += !task->close_time;
    group->counts.revision_count += task->round - 1;
    if (task->close_time) group->closed_amount += amount;
    if (task->close_time && task->state != TASK_STATE(ACCEPTED)) group->wasted_amount += amount;
}

static Bothy__V1__TaskGroup *group_describe(struct group *group) {
    Bothy__V1__TaskGroup view = group->counts;
    scoped(drop_message) TaskSpend *spend = view.spend = sum_describe(&group->sum);
    struct decimal each = nano_text(group->closed_amount / MAX(view.accepted_count, 1)),
                   wasted = nano_text(group->wasted_amount);
    view.amount_per_accepted = view.accepted_count ? each.text : "";
    view.wasted_amount = wasted.text;
    return message_clone(&view);
}

static int gather(const struct state *state, const CallHeader *caller,
                  const Bothy__V1__TaskServiceCompareRequest *request, int64_t now_us, struct map *groups,
                  struct err *err) {
    int64_t start_us = 0, end_us = INT64_MAX;
    if (timestamp_to_us(request->start_time, "start_time", &start_us, err) < 0 ||
        timestamp_to_us(request->end_time, "end_time", &end_us, err) < 0)
        return -1;
    if (!key_of(&(Task)BOTHY__V1__TASK__INIT, request->group_by))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "tasks are not grouped by \"%.80s\"; use project, workspace, owner, creator, task or label:KEY",
                       request->group_by);
    /* One that has yet to be metered is taken to have that of the others. */
    const char *usual = "";
    struct key prefix = state_key(caller->tenant, "");
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TASK], prefix.text) {
        const TaskTotals *totals = usual[0] ? NULL : spend_totals(state, entry->value);
        if (totals) usual = totals->currency;
    }
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TASK], prefix.text) {
        const Task *task = ((const StoredTask *)entry->value)->task;
        const TaskTotals *totals = spend_totals(state, entry->value);
        if (!task->round || !caller_reaches_task(caller, task->id, task->project, task->workspace_id) ||
            (request->project[0] && !text_equal(request->project, task->project)) ||
            timestamp_us(task->create_time) < start_us || timestamp_us(task->create_time) >= end_us)
            continue;
        const char *key = key_of(task, request->group_by);
        scoped(drop_mem) char *name =
            mem_printf("%s\n%s", key, totals && totals->currency[0] ? totals->currency : usual);
        struct group *group = map_get(groups, name);
        if (!group && groups->count == TASK_GROUPS_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "there are over %d groups; give a project or a time", TASK_GROUPS_MAX);
        if (!group) {
            group = mem_copy(&(struct group){ BOTHY__V1__TASK_GROUP__INIT, SUM_INIT }, sizeof *group);
            group->counts.key = (char *)key;
            map_put(groups, name, group);
        }
        group_add(group, state, entry->value, now_us);
    }
    return 0;
}

Bothy__V1__TaskServiceCompareResponse *spend_compare(const struct state *state, const CallHeader *caller,
                                                     const Bothy__V1__TaskServiceCompareRequest *request,
                                                     int64_t now_us, struct err *err) {
    scoped(drop_groups) struct map groups = { 0 };
    if (gather(state, caller, request, now_us, &groups, err) < 0) return NULL;
    Bothy__V1__TaskGroup *views[TASK_GROUPS_MAX];
    Bothy__V1__TaskServiceCompareResponse response = BOTHY__V1__TASK_SERVICE_COMPARE_RESPONSE__INIT;
    response.groups = views;
    MAP_FOREACH(entry, &groups) views[response.n_groups++] = group_describe(entry->value);
    void *copy = message_clone(&response);
    while (response.n_groups) message_free(views[--response.n_groups]);
    return copy;
}
