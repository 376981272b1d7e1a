/* Tells the scheduler of the holds and the alerts, and hears from it of deleted tenants. */
#include "billing/books/api.h"
#include "billing/budget/watch.h"
#include "common/base/log.h"

#define RETIRE_AGAIN_MS 10000

typedef Bothy__Internal__V1__HoldServicePublishRequest Request;
#define REQUEST_INIT BOTHY__INTERNAL__V1__HOLD_SERVICE_PUBLISH_REQUEST__INIT

struct herald {
    struct budgets *set;
    struct bus_client *scheduler;
    struct bus_stream *stream;
    struct call *call; /* NULL while the stream is closed. */
    struct task publish;
    bool has_news;
    uint64_t number, confirmed_number;

    struct map deleted, retiring; /* Tenants. The second is the job's while it is not empty. */
    struct timer *retire;
};

#define GAUGE_FOREACH(tenant, entry, set) \
    MAP_FOREACH(tenant, &(set)->watches) \
        MAP_FOREACH(entry, &((struct tenant_watch *)(tenant)->value)->gauges)

/* Protobuf merges messages that follow each other, so a request is built by appending those of one item each. */
static void add_news(struct herald *herald, const struct tenant_watch *watch, struct gauge *gauge, struct buf *holds,
                     struct buf *events) {
    const char *currency = watch->stretch.plan->currency;
    if (gauge_holds(gauge)) {
        BudgetHold hold = BOTHY__INTERNAL__V1__BUDGET_HOLD__INIT, *list = &hold;
        scoped(drop_mem) char *message = hold.message = gauge_hold_message(gauge, currency);
        hold.tenant = (char *)terms_tenant(&watch->terms);
        hold.selection = &gauge->selection;
        BudgetHolds one = BOTHY__INTERNAL__V1__BUDGET_HOLDS__INIT;
        one.n_holds = 1;
        one.holds = &list;
        message_pack(&one, holds);
    }
    for (struct alert *alert = gauge->alerts; alert < gauge->alerts + gauge->alert_count; alert++) {
        if (alert->notice != NOTICE_UNSENT) continue;
        alert->notice = herald->number;
        Bothy__V1__Event event = BOTHY__V1__EVENT__INIT, *list = &event;
        scoped(drop_mem) char *message = event.message = gauge_alert_message(gauge, alert->percent, currency);
        event.type = alert->percent == EXHAUSTED_PERCENT ? "budget.exhausted" : "budget.alert";
        event.reason =
            alert->percent == EXHAUSTED_PERCENT && gauge->budget->hard ? (char *)err_reason_name(ERR_OVER_BUDGET) : "";
        event.tenant = (char *)terms_tenant(&watch->terms);
        event.project = gauge->budget->project;
        event.workspace = gauge->budget->workspace;
        event.budget = gauge->budget->name;
        Request one = REQUEST_INIT;
        one.n_events = 1;
        one.events = &list;
        message_pack(&one, events);
    }
}

static void publish(void *ctx) {
    struct herald *herald = ctx;
    if (!herald->has_news || !herald->call || !call_has_room(herald->call)) return;
    scoped(buf_free) struct buf packed_holds = { 0 }, packed = { 0 };
    BudgetHolds numbered = BOTHY__INTERNAL__V1__BUDGET_HOLDS__INIT;
    numbered.number = ++herald->number;
    message_pack(&numbered, &packed_holds);
    GAUGE_FOREACH(tenant, entry, herald->set) add_news(herald, tenant->value, entry->value, &packed_holds, &packed);
    struct err err;
    Request request = REQUEST_INIT;
    scoped(drop_message) BudgetHolds *holds = request.holds =
        message_unpack(numbered.base.descriptor, buf_slice(&packed_holds), &err);
    if (!holds) return log_error("cannot tell the scheduler of the holds: %s", err.text);
    message_pack(&request, &packed);
    call_send_bytes(herald->call, buf_slice(&packed));
    herald->has_news = false;
}

void herald_note_change(struct herald *herald) {
    herald->has_news = true;
    task_schedule(&herald->publish);
}

bool herald_is_confirmed(const struct herald *herald) {
    return !herald->stream || (!herald->has_news && herald->confirmed_number == herald->number);
}

/* Those in messages up to that number have been announced; or, with 0, none that is still in doubt will be. */
static void settle_notices(struct herald *herald, uint64_t confirmed_number) {
    GAUGE_FOREACH(tenant, entry, herald->set) {
        struct gauge *gauge = entry->value;
        for (struct alert *alert = gauge->alerts; alert < gauge->alerts + gauge->alert_count; alert++) {
            if (!alert->notice || (confirmed_number && alert->notice > confirmed_number)) continue;
            alert->notice = confirmed_number ? 0 : NOTICE_UNSENT;
            ((struct tenant_watch *)tenant->value)->version += confirmed_number != 0;
            watch_touch(tenant->value);
        }
    }
}

static int retire_all(struct job *job, struct err *err) {
    const struct map *tenants = job->input;
    MAP_FOREACH(entry, tenants)
        if (account_retire(job->billing->books, entry->key, err) < 0) return -1;
    return 0;
}

static void on_retired(void *ctx, const struct err *err) {
    struct herald *herald = ctx;
    if (err && err->reason != ERR_UNAVAILABLE) log_error("cannot end the plan of a deleted tenant yet: %s", err->text);
    if (err)
        MAP_FOREACH(entry, &herald->retiring) map_put(&herald->deleted, entry->key, herald);
    map_drop(&herald->retiring);
    timer_start(herald->retire, err ? RETIRE_AGAIN_MS : 0);
}

static void start_retiring(void *ctx) {
    struct herald *herald = ctx;
    if (herald->retiring.count || !herald->deleted.count || herald->set->billing->is_stopping) return;
    herald->retiring = herald->deleted;
    herald->deleted = (struct map){ 0 };
    job_start(herald->set->billing, retire_all, on_retired, &herald->retiring, herald);
}

static void on_received(void *ctx, const void *message) {
    struct herald *herald = ctx;
    const Bothy__Internal__V1__HoldServicePublishResponse *response = message;
    for (size_t i = 0; i < response->n_deleted_tenants; i++)
        map_put(&herald->deleted, response->deleted_tenants[i], herald);
    if (response->n_deleted_tenants) timer_start(herald->retire, 0);
    if (!response->confirmed_number) return;
    settle_notices(herald, herald->confirmed_number = response->confirmed_number);
    waiters_check(herald->set);
}

static void on_opened(void *ctx, struct call *call) {
    struct herald *herald = ctx;
    herald->call = call;
    herald_note_change(herald);
}

static void on_closed(void *ctx) {
    struct herald *herald = ctx;
    herald->call = NULL;
    settle_notices(herald, 0);
}

struct herald *herald_new(struct budgets *set, struct err *err) {
    static const struct bus_stream_events events = {
        .opened = on_opened, .received = on_received, .has_room = publish, .closed = on_closed
    };
    const struct settings *settings = set->billing->settings;
    struct loop *loop = set->billing->loop;
    struct bus_client_options options = { settings->scheduler, "the scheduler", settings->scheduler_key,
                                          settings->secret_key_file };
    struct bus_client *scheduler = settings->scheduler ? bus_client_new(loop, &options, err) : NULL;
    if (settings->scheduler && !scheduler) return NULL;
    struct herald *herald = mem_new(struct herald);
    *herald = (struct herald){ set, scheduler, .publish = { .loop = loop, .run = publish, .ctx = herald } };
    herald->retire = timer_new(loop, start_retiring, herald);
    if (scheduler) herald->stream = bus_stream_new(scheduler, METHOD_HOLD_PUBLISH, &events, herald);
    return herald;
}

void herald_free(struct herald *herald) {
    if (!herald) return;
    bus_stream_free(herald->stream);
    bus_client_free(herald->scheduler);
    task_cancel(&herald->publish);
    timer_free(herald->retire);
    map_drop(&herald->deleted);
    free(herald);
}
