/* InvoiceService/Close. The month is recorded as closed, with its seal, before its first invoice, and each invoice is
 * one write. So a close that was cut short goes on with the same usage, prices and order of numbers. */
#include "billing/books/api.h"
#include "billing/budget/stored.h"
#include "billing/invoice/api.h"
#include "billing/invoice/drafting.h"
#include "billing/keys.h"
#include "billing/ledger/archive.h"

/* A month has ended everywhere by so many hours after it has in UTC. */
#define LAST_ZONE_HOURS 12
/* A node's heartbeats are a minute apart. */
#define SILENCE_US_MAX (90 * US_PER_S)

typedef Bothy__V1__InvoiceServiceCloseRequest Request;
typedef Bothy__V1__InvoiceServiceCloseResponse Response;
#define RESPONSE_INIT BOTHY__V1__INVOICE_SERVICE_CLOSE_RESPONSE__INIT

/* What the loop hands to the job. */
struct order {
    struct billing *billing;
    struct call *call;
    const Request *request;
    uint32_t month;
    uint64_t seal, asked_second; /* The seal covers what had ended by then. */
    size_t node_count;
    struct {
        char name[NAME_CHARS_MAX + 1];
        bool is_connected;
    } nodes[];
};

/* ---- Checks ---- */

/* The months before the first that is closed will never be, so they must be empty. */
static int check_nothing_earlier(struct job *job, const struct terms *terms, uint32_t month, struct err *err) {
    struct range earlier = { { 0, terms_month(terms, month).start }, 0, EVERY_PAGE };
    scoped(pages_free) struct pages pages = { 0 };
    if (ledger_list(job->ledger, terms_tenant(terms), earlier, &pages, err) < 0) return -1;
    for (uint64_t second; (second = pages_first_second(&pages, earlier)) < earlier.time.end;) {
        uint32_t other = terms_month_at(terms, second);
        struct quantities found = { 0 };
        struct scan scan = { .range = { terms_month(terms, other), 0, EVERY_PAGE } };
        if (ledger_sum(job->ledger, &pages, scan, &found, NULL, err) < 0) return -1;
        if (!quantities_are_empty(&found))
            return err_set(err, ERR_FAILED_PRECONDITION, 0,
                           "months are closed in order, and %s has usage in %s; close that first", terms_tenant(terms),
                           month_text(other).text);
        earlier.time.start = scan.range.time.end;
    }
    return 0;
}

/* Finds when the month ends for the last of them. A tenant that has yet to appear will have UTC's. */
static int check_tenants(struct job *job, const struct map *tenants, uint32_t month, bool is_in_earnest,
                         uint64_t *ret_end, struct err *err) {
    scoped(buf_free) struct buf last = { 0 };
    *ret_end = (uint64_t)date_start_in_utc((struct date){ month + 1, 1 });
    buf_printf(&last, "UTC");
    MAP_FOREACH(entry, tenants) {
        scoped(terms_free) struct terms terms = books_terms(job->billing->books, entry->key);
        if (is_in_earnest && !terms.closing_count && check_nothing_earlier(job, &terms, month, err) < 0) return -1;
        if (terms_month(&terms, month).end <= *ret_end) continue;
        *ret_end = terms_month(&terms, month).end;
        buf_free(&last);
        buf_printf(&last, "%s, the zone of %s", terms_zone(&terms, month), entry->key);
    }
    if (!is_in_earnest || *ret_end <= ((const struct order *)job->input)->asked_second) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "%s does not end until %s in %s; close it then, or preview it with --dry-run",
                   month_text(month).text, clock_format((int64_t)*ret_end * US_PER_S).text, buf_cstr(&last));
}

/* Unless it is a dry run, the month is closed once this has succeeded. */
static int begin(struct job *job, struct map *tenants, struct closing *ret_closing, struct err *err) {
    const struct order *order = job->input;
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    scoped(terms_free) struct terms terms = books_terms(books, "");
    const struct closing *closed = terms_closing(&terms, order->month);
    const struct closing *last = terms.closing_count ? &terms.closings[terms.closing_count - 1] : NULL;
    bool is_in_earnest = !order->request->dry_run;
    if (drafting_list_tenants(job, tenants, err) < 0) return -1;
    *ret_closing = closed ? *closed : (struct closing){ order->month, order->seal };
    if (closed) return 0;
    if (last && order->month < last->month)
        return err_set(err, ERR_MONTH_CLOSED, 0,
                       "the books begin with %s; usage from before it is billed as a correction",
                       month_text(terms.closings[0].month).text);
    if (is_in_earnest && last && (!last->complete || order->month > last->month + 1))
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "months are closed in order; close %s first",
                       month_text(last->month + last->complete).text);
    text_copy(ret_closing->default_plan, terms.default_plan);
    if (check_tenants(job, tenants, order->month, is_in_earnest, &ret_closing->end_second, err) < 0) return -1;
    return is_in_earnest ? books_put_closing(books, *ret_closing, err) : 0;
}

/* ---- Nodes ---- */

static void take_time(void *ret_us, const redisReply *reply) {
    if (reply->type == REDIS_REPLY_STRING) (void)text_parse_u64(reply->str, ret_us);
}

static int send_late_nodes(struct job *job, uint64_t end_second, struct err *err) {
    const struct order *order = job->input;
    scoped(drop_mem) struct {
        Bothy__V1__LateNode node;
        Google__Protobuf__Timestamp time;
    } *views = mem_alloc(order->node_count + 1, sizeof *views);
    scoped(drop_mem) Bothy__V1__LateNode **late = mem_alloc(order->node_count + 1, sizeof *late);
    Response response = RESPONSE_INIT;
    response.late_nodes = late;
    for (size_t i = 0; i < order->node_count; i++) {
        uint64_t delivered_us = 0;
        struct redis_command command = { 0 };
        redis_addf(&command, "HGET");
        redis_addf(&command, KEY_NODE, order->nodes[i].name);
        redis_addf(&command, FIELD_DELIVERED);
        if (ledger_ask(job->ledger, &command, take_time, &delivered_us, err) < 0) return -1;
        bool keeps_up = order->nodes[i].is_connected && (int64_t)delivered_us > clock_wall_us() - SILENCE_US_MAX;
        if (delivered_us / US_PER_S >= end_second || (keeps_up && end_second > second_now())) continue;
        Bothy__V1__LateNode *node = late[response.n_late_nodes] = &views[response.n_late_nodes].node;
        bothy__v1__late_node__init(node);
        node->node = (char *)order->nodes[i].name;
        views[response.n_late_nodes].time = timestamp_of_second(delivered_us / US_PER_S);
        node->delivered_time = delivered_us ? &views[response.n_late_nodes].time : NULL;
        response.n_late_nodes++;
    }
    return job_send(job, &response, err);
}

/* ---- One tenant ---- */

/* Those that never expire go last, and otherwise the older first. */
static int compare_credits(const void *first, const void *second) {
    const Credit *a = *(Credit *const *)first, *b = *(Credit *const *)second;
    return strcmp(a->last_month[0] ? a->last_month : "~", b->last_month[0] ? b->last_month : "~") ?: (a > b) - (a < b);
}

struct credit_view {
    Credit credit;
    struct decimal left;
};

static size_t find_credits(struct books *books, const struct drafting *drafting, const char *currency,
                           struct credit_view *views, Credit **found) {
    const Bothy__V1__Account *account = drafting->terms->account->account;
    size_t count = 0;
    for (size_t i = 0; i < account->n_credits; i++) {
        const Credit *credit = account->credits[i];
        bool has_expired = credit->last_month[0] && strcmp(credit->last_month, month_text(drafting->month).text) < 0;
        money left = has_expired || !text_equal(credit->currency, currency)
                         ? 0
                         : books_credit_left(books, account->tenant, credit);
        if (left <= 0) continue;
        views[count] = (struct credit_view){ *credit, money_text(left, currency) };
        (found[count] = &views[count].credit)->remaining = views[count].left.text;
        count++;
    }
    qsort(found, count, sizeof *found, compare_credits);
    return count;
}

/* For message_free. It has no number. */
static StoredInvoice *complete_bill(const struct billing *billing, const struct drafting *drafting, struct bill *bill) {
    const Bothy__V1__Account *account = drafting->terms->account->account;
    scoped(drop_mem) struct credit_view *views = mem_alloc(account->n_credits + 1, sizeof *views);
    scoped(drop_mem) Credit **credits = mem_alloc(account->n_credits + 1, sizeof *credits);
    scoped(drop_mem) struct decimal *used = mem_alloc(account->n_credits + 1, sizeof *used);
    scoped(drop_mem) char **used_texts = mem_alloc(account->n_credits + 1, sizeof *used_texts);
    size_t credit_count = find_credits(billing->books, drafting, bill->currency, views, credits);
    drafting_use_credits(drafting, bill, credits, credit_count, used);
    for (size_t i = 0; i < credit_count; i++) used_texts[i] = used[i].text;

    Bothy__V1__Party issuer = BOTHY__V1__PARTY__INIT, customer = BOTHY__V1__PARTY__INIT;
    issuer.legal_name = billing->settings->issuer_name;
    issuer.address = billing->settings->issuer_address;
    issuer.tax_id = billing->settings->issuer_tax_id;
    customer.legal_name = account->legal_name;
    customer.address = account->address;
    customer.tax_id = account->tax_id;
    struct interval time = terms_month(drafting->terms, drafting->month);
    Google__Protobuf__Timestamp start = timestamp_of_second(time.start), end = timestamp_of_second(time.end),
                                now = timestamp_of_second(second_now());
    struct short_text month = month_text(drafting->month);
    struct decimal total = money_text(bill->total, bill->currency);
    Invoice invoice = BOTHY__V1__INVOICE__INIT;
    invoice.tenant = account->tenant;
    invoice.month = month.text;
    invoice.time_zone = (char *)terms_zone(drafting->terms, drafting->month);
    invoice.start_time = &start;
    invoice.end_time = &end;
    invoice.issue_time = &now;
    invoice.issuer = &issuer;
    invoice.customer = &customer;
    invoice.currency = bill->currency;
    invoice.n_lines = bill->line_count;
    invoice.lines = bill->lines;
    invoice.total = total.text;
    invoice.tax = "excluded";
    StoredInvoice stored = BOTHY__INTERNAL__V1__STORED_INVOICE__INIT;
    stored.invoice = &invoice;
    stored.n_caps = drafting->cap_count;
    stored.caps = (Cap **)drafting->caps;
    stored.n_credits = stored.n_credits_used = credit_count;
    stored.credits = credits;
    stored.credits_used = used_texts;
    return message_clone(&stored);
}

static void drop_invoices(struct map *by_currency) { map_clear(by_currency, message_free); }

static int find_issued(struct books *books, const char *tenant, uint32_t month, struct map *by_currency,
                       struct err *err) {
    scoped(map_drop) struct map numbers = { 0 };
    drafting_list_issued(books, tenant, month, &numbers);
    MAP_FOREACH(entry, &numbers) {
        StoredInvoice *stored = books_get_invoice(books, tenant, entry->key, err);
        if (!stored) return -1;
        message_free(stored->invoice->credited_invoice[0] ? stored
                                                          : map_put(by_currency, stored->invoice->currency, stored));
    }
    return 0;
}

static int invoice_tenant(struct job *job, const char *tenant, struct closing closing, struct map *by_currency,
                          struct err *err) {
    const struct order *order = job->input;
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    if (find_issued(books, tenant, closing.month, by_currency, err) < 0) return -1;
    if (closing.complete) return 0;
    scoped(terms_free) struct terms terms = books_terms(books, tenant);
    scoped(drop_message) StoredBudgets *caps =
        stored_caps_during(job->billing->store, tenant, terms_month(&terms, closing.month), err);
    if (!caps) return -1;
    struct drafting drafting = { job->ledger, &terms, closing.month, caps->retired_caps, caps->n_retired_caps };
    scoped(bills_free) struct bills bills = { 0 };
    if (drafting_run(&drafting, &bills, err) < 0) return -1;
    for (struct bill *bill = bills.items; bill < bills.items + bills.count; bill++) {
        if (!bill->line_count || map_get(by_currency, bill->currency)) continue;
        scoped(drop_message) StoredInvoice *draft = complete_bill(job->billing, &drafting, bill);
        StoredInvoice *invoice = order->request->dry_run ? take_ptr(&draft) : books_issue(books, draft, err);
        if (!invoice) return -1;
        map_put(by_currency, bill->currency, invoice);
    }
    return 0;
}

static int close_month(struct job *job, struct err *err) {
    const struct order *order = job->input;
    scoped(map_drop) struct map tenants = { 0 };
    struct closing closing;
    if (begin(job, &tenants, &closing, err) < 0 || send_late_nodes(job, closing.end_second, err) < 0) return -1;
    MAP_FOREACH(tenant, &tenants) {
        scoped(drop_invoices) struct map by_currency = { 0 };
        if (invoice_tenant(job, tenant->key, closing, &by_currency, err) < 0)
            return err_wrap(err, "the tenant %s", tenant->key);
        Response response = RESPONSE_INIT;
        MAP_FOREACH(entry, &by_currency) {
            response.invoice = ((StoredInvoice *)entry->value)->invoice;
            if (job_send(job, &response, err) < 0) return -1;
        }
    }
    if (order->request->dry_run || closing.complete) return 0;
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    scoped(terms_free) struct terms terms = books_terms(books, "");
    closing.complete = true;
    return terms_closing(&terms, closing.month)->complete ? 0 : books_put_closing(books, closing, err);
}

static void on_sealed(void *ctx, uint64_t seal_number, const struct err *err) {
    scoped(drop_mem) struct order *order = ctx;
    if (err) return call_close(order->call, err);
    order->seal = seal_number;
    struct order *taken = take_ptr(&order);
    job_answer(taken->billing, taken->call, taken->request, close_month, taken);
}

void api_invoice_close(void *ctx, struct call *call, const void *message) {
    struct billing *billing = ctx;
    const Request *request = message;
    const struct map *nodes = &billing->members.names;
    uint32_t month;
    struct err err;
    if (call_header(call)->tenant[0])
        return call_refuse(call, ERR_INVALID_ARGUMENT, "a month is closed for every tenant at once; name none");
    if (month_parse(request->month, &month, &err) < 0) return call_close(call, &err);
    struct order *order = mem_alloc(1, sizeof *order + nodes->count * sizeof *order->nodes);
    *order = (struct order){ billing, call, request, month, .asked_second = second_now() };
    MAP_FOREACH(entry, nodes) {
        text_copy(order->nodes[order->node_count].name, entry->key);
        order->nodes[order->node_count++].is_connected = delivery_is_open(billing, entry->key);
    }
    uint64_t end_hour = (uint64_t)date_start_in_utc((struct date){ month + 1, 1 }) / SECONDS_PER_HOUR;
    uint64_t next_hour = order->asked_second / SECONDS_PER_HOUR + 1;
    if (request->dry_run) return job_answer(billing, call, request, close_month, order);
    if (end_hour >= next_hour) {
        free(order);
        return call_refuse(call, ERR_FAILED_PRECONDITION,
                           "%s has not ended; close it when it has, or preview it with --dry-run",
                           month_text(month).text);
    }
    archiver_flush(billing->archiver, MIN(end_hour + LAST_ZONE_HOURS, next_hour), on_sealed, order);
}
