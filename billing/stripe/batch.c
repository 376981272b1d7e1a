/* Delivers the events of one page, and keeps their record. */
#include "billing/books/api.h"
#include "billing/stripe/record.h"
#include "common/base/log.h"
#include "proto/document/document.h"

/* An event as it is being dealt with, and what that borrows. */
struct sending {
    StoredMeterEvent stored;
    MeterEvent event;
    Google__Protobuf__Timestamp answer_time;
    struct page_name identifier;
    struct err why;
};

struct batch {
    struct job *job;
    char *name;
    StoredMeterEvents *record; /* As it was found, or NULL. */
    struct terms terms;
    Google__Protobuf__Timestamp time;
    size_t count;
    struct sending items[METER_COUNT];
};

static void batch_free(struct batch *batch) {
    free(batch->name);
    message_free(batch->record);
    terms_free(&batch->terms);
}

static int make_events(struct batch *batch, struct page page, struct err *err) {
    const struct settings *settings = batch->job->billing->settings;
    Bothy__V1__Account *account = batch->terms.account->account;
    struct pages pages = { .items = &page, .count = 1 };
    struct quantities quantities = { 0 };
    text_copy(pages.tenant, account->tenant);
    if (ledger_sum(batch->job->ledger, &pages, (struct scan){ { { 0, UINT64_MAX }, 0, EVERY_PAGE } }, &quantities, NULL,
                   err) < 0)
        return -1;
    for (enum meter meter = 0; account->stripe_customer_id[0] && meter < METER_COUNT; meter++) {
        char *event_name = map_get(&settings->stripe_meters, meters[meter].name);
        if (!event_name || !event_value(meter, quantities.raw[meter])) continue;
        struct sending *item = &batch->items[batch->count++];
        *item = (struct sending){ BOTHY__INTERNAL__V1__STORED_METER_EVENT__INIT, BOTHY__V1__METER_EVENT__INIT,
                                  .identifier = event_identifier(account->tenant, page, meter) };
        item->stored.event = &item->event;
        item->event.identifier = item->identifier.text;
        item->event.tenant = account->tenant;
        item->event.stripe_customer_id = account->stripe_customer_id;
        item->event.meter = (char *)meters[meter].name;
        item->event.event_name = event_name;
        item->event.time = &batch->time;
        item->event.value = event_value(meter, quantities.raw[meter]);
        item->event.state = EVENT_STATE(PENDING);
    }
    return 0;
}

static int load_events(struct batch *batch, struct page page, struct err *err) {
    batch->record = document_get(batch->job->billing->store, batch->name,
                                 &bothy__internal__v1__stored_meter_events__descriptor, err);
    if (!batch->record) return err->reason == ERR_FILE_NOT_FOUND ? make_events(batch, page, err) : -1;
    const char *customer = batch->terms.account->account->stripe_customer_id;
    for (; batch->count < MIN(batch->record->n_events, METER_COUNT); batch->count++) {
        const StoredMeterEvent *stored = batch->record->events[batch->count];
        struct sending *item = &batch->items[batch->count];
        if (!stored->event || !stored->event->time) return document_damaged(batch->name, err);
        *item = (struct sending){ *stored, *stored->event };
        item->stored.event = &item->event;
        /* What it was refused for may have been put right since. */
        if (item->event.state != EVENT_STATE(REJECTED)) continue;
        item->event.event_name =
            map_get(&batch->job->billing->settings->stripe_meters, item->event.meter) ?: item->event.event_name;
        if (customer[0]) item->event.stripe_customer_id = (char *)customer;
        if (!message_equal(&item->event, stored->event)) item->event.state = EVENT_STATE(PENDING);
    }
    return 0;
}

/* With `doubt_second`, those that are about to be sent are recorded as if they had been, in case we die meanwhile. */
static int save_events(const struct batch *batch, uint64_t doubt_second, struct err *err) {
    StoredMeterEvent copies[METER_COUNT], *pointers[METER_COUNT];
    StoredMeterEvents record = BOTHY__INTERNAL__V1__STORED_METER_EVENTS__INIT;
    for (; record.n_events < batch->count; record.n_events++) {
        StoredMeterEvent *copy = pointers[record.n_events] = &copies[record.n_events];
        *copy = batch->items[record.n_events].stored;
        if (copy->event->state == EVENT_STATE(PENDING)) copy->doubt_second = copy->doubt_second ?: doubt_second;
    }
    record.events = pointers;
    return batch->count ? document_put(batch->job->billing->store, batch->name, &record, STORE_REPLACE, err) : 0;
}

static int send_event(struct poster *poster, struct sending *item, struct err *err) {
    uint64_t now = second_now();
    enum outcome outcome = poster_post(poster, &item->event, &item->why);
    item->event.message = outcome == OUTCOME_TAKEN ? "" : item->why.text;
    if (outcome == OUTCOME_IN_DOUBT) item->stored.doubt_second = item->stored.doubt_second ?: now;
    if (outcome == OUTCOME_IN_DOUBT || outcome == OUTCOME_NOT_NOW) {
        *err = item->why;
        return -1;
    }
    if (outcome == OUTCOME_REJECTED)
        log_warn("the meter event %s of %s is refused: %s", item->event.identifier, item->event.tenant, item->why.text);
    item->event.state = outcome == OUTCOME_TAKEN ? EVENT_STATE(SENT) : EVENT_STATE(REJECTED);
    poster->answered_count++;
    item->answer_time = timestamp_of_second(now);
    item->event.answer_time = &item->answer_time;
    return 0;
}

int record_deliver(struct job *job, struct poster *poster, const char *name, struct err *err) {
    char tenant[NAME_CHARS_MAX + 1];
    struct page page;
    if (!page_name_parse(name, tenant, &page)) return 0;
    uint64_t now = second_now(), start = page.hour * SECONDS_PER_HOUR;
    scoped(batch_free) struct batch batch = {
        job, mem_printf(RECORDS_FOLDER "/%s/%s/%s", tenant, month_text(date_in_utc((int64_t)start).month).text, name),
        .terms = books_terms(job->billing->books, tenant), .time = timestamp_of_second(start)
    };
    if (load_events(&batch, page, err) < 0) return -1;
    bool has_pending = false, has_changed = !batch.record, is_done = true;
    for (struct sending *item = batch.items; item < batch.items + batch.count; item++) {
        Bothy__V1__MeterEventState state = event_next_state(&item->stored, now);
        has_changed |= state != item->event.state;
        has_pending |= (item->event.state = state) == EVENT_STATE(PENDING);
    }
    if ((has_pending || has_changed) && save_events(&batch, now, err) < 0) return -1;
    int rc = 0;
    for (struct sending *item = batch.items; item < batch.items + batch.count; item++) {
        if (rc == 0 && item->event.state == EVENT_STATE(PENDING)) rc = send_event(poster, item, err);
        is_done &= item->event.state != EVENT_STATE(PENDING) && item->event.state != EVENT_STATE(REJECTED);
    }
    if ((has_pending && save_events(&batch, 0, err) < 0) || rc < 0) return -1;
    scoped(drop_mem) char *entry = mem_printf(OUTBOX_FOLDER "/%s", name);
    return is_done ? store_remove(job->billing->store, entry, err) : 0;
}
