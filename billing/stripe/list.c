/* StripeService/List. A page of it ends with a whole record, whose name is the token. */
#include "billing/books/api.h"
#include "billing/page.h"
#include "billing/stripe/record.h"
#include "billing/stripe/stripe.h"
#include "proto/document/document.h"

#define RECORDS_READ_MAX 5000

typedef Bothy__V1__StripeServiceListResponse Response;

struct listing {
    const Bothy__V1__StripeServiceListRequest *request;
    struct short_text month;
    MeterEvent *events[PAGE_SIZE_MAX + METER_COUNT];
    size_t count, read_count;
    struct page_name last;
    bool has_more;
};

static void listing_free(struct listing *listing) {
    while (listing->count) message_free(listing->events[--listing->count]);
}

static int list_tenant(struct store *store, struct listing *listing, const char *tenant, const char *after,
                       struct err *err) {
    scoped(drop_mem) char *folder = mem_printf(RECORDS_FOLDER "/%s/%s", tenant, listing->month.text);
    scoped(map_drop) struct map names = { 0 };
    if (store_list(store, folder, &names, err) < 0) return -1;
    for (const struct map_entry *entry = map_next(&names, "", after); entry; entry = map_next(&names, "", entry->key)) {
        listing->has_more =
            listing->count >= page_size_of(listing->request->page_size) || listing->read_count++ == RECORDS_READ_MAX;
        if (listing->has_more) break;
        scoped(drop_mem) char *name = mem_printf("%s/%s", folder, entry->key);
        scoped(drop_message) StoredMeterEvents *record =
            document_get(store, name, &bothy__internal__v1__stored_meter_events__descriptor, err);
        if (!record) return -1;
        for (size_t i = 0; i < MIN(record->n_events, METER_COUNT); i++) {
            const MeterEvent *event = record->events[i]->event;
            if (event && !(listing->request->only_unsent && event->state == EVENT_STATE(SENT)))
                listing->events[listing->count++] = message_clone(event);
        }
        text_copy(listing->last.text, entry->key);
    }
    return 0;
}

int api_stripe_list(struct job *job, struct err *err) {
    const Bothy__V1__StripeServiceListRequest *request = job->request;
    uint32_t month = date_in_utc((int64_t)second_now()).month;
    char first_tenant[NAME_CHARS_MAX + 1] = "";
    struct page page;
    if (request->month[0] && month_parse(request->month, &month, err) < 0) return -1;
    if (request->page_token[0] && !page_name_parse(request->page_token, first_tenant, &page))
        return page_refuse_token(err);
    scoped(map_drop) struct map tenants = { 0 };
    if (job->caller->tenant[0])
        map_put(&tenants, job->caller->tenant, job);
    else if (store_list(job->billing->store, RECORDS_FOLDER, &tenants, err) < 0)
        return -1;
    scoped(listing_free) struct listing listing = { request, month_text(month) };
    MAP_FOREACH(entry, &tenants) {
        int order = strcmp(entry->key, first_tenant);
        if (order >= 0 && !listing.has_more &&
            list_tenant(job->billing->store, &listing, entry->key, order ? NULL : request->page_token, err) < 0)
            return -1;
    }
    Response response = BOTHY__V1__STRIPE_SERVICE_LIST_RESPONSE__INIT;
    response.n_events = listing.count;
    response.events = listing.events;
    if (listing.has_more) response.next_page_token = listing.last.text;
    return job_send(job, &response, err);
}
