/* AccountService. */
#include "billing/books/api.h"
#include "billing/price/zone.h"
#include "proto/wire/field.h"

#define ASSIGNMENTS_MAX 1000
#define CREDITS_MAX 1000
#define ADDRESS_LINES_MAX 8

typedef Bothy__V1__Account Account;
typedef Bothy__V1__Assignment Assignment;
typedef Bothy__V1__Credit Credit;
typedef Bothy__Internal__V1__PastZone PastZone;

/* An array of pointers with one more at its end, for free(). */
static void *extended(const void *items, size_t count, const void *item) {
    const void **all = mem_alloc(count + 1, sizeof *all);
    if (count) memcpy(all, items, count * sizeof *all);
    all[count] = item;
    return all;
}

/* It answers the other methods too, whose responses have the same one field. */
int api_account_get(struct job *job, struct err *err) {
    scoped(terms_free) struct terms terms = books_terms(job->billing->books, job->caller->tenant);
    const struct plan *plan = terms_stretch(&terms, second_now()).plan;
    Account account = *terms.account->account;
    account.plan = (char *)plan->name;
    account.currency = (char *)plan->currency;
    account.time_zone = (char *)terms_zone(&terms, UINT32_MAX);
    scoped(drop_mem) struct {
        Credit credit;
        struct decimal left;
    } *views = mem_alloc(account.n_credits + 1, sizeof *views);
    scoped(drop_mem) Credit **credits = extended(account.credits, account.n_credits, NULL);
    for (size_t i = 0; i < account.n_credits; i++) {
        views[i].credit = *credits[i];
        views[i].left =
            money_text(books_credit_left(job->billing->books, account.tenant, credits[i]), credits[i]->currency);
        (credits[i] = &views[i].credit)->remaining = views[i].left.text;
    }
    account.credits = credits;
    Bothy__V1__AccountServiceGetResponse response = BOTHY__V1__ACCOUNT_SERVICE_GET_RESPONSE__INIT;
    response.account = &account;
    return job_send(job, &response, err);
}

static int put(struct books *books, const StoredAccount *old, Account *account, struct err *err) {
    StoredAccount stored = *old;
    stored.account = account;
    return books_put_account(books, &stored, err);
}

/* ---- Update ---- */

/* Whatever ends its lines. */
static int read_address(const char *given, struct buf *out, struct err *err) {
    scoped(drop_mem) char *copy = mem_strdup(given);
    int count = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        if (!line[0]) continue;
        if (name_check_text("a line of an address", line, err) < 0) return -1;
        buf_printf(out, "%s%s", count++ ? "\n" : "", line);
    }
    if (count <= ADDRESS_LINES_MAX) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "an address has at most %d lines; join some", ADDRESS_LINES_MAX);
}

static int check_details(const Bothy__V1__AccountServiceUpdateRequest *request, struct err *err) {
    const char *customer = request->stripe_customer_id;
    if (name_check_text("a legal name", request->legal_name, err) < 0 ||
        name_check_text("a tax id", request->tax_id, err) < 0 ||
        (customer[0] && name_check_with_marks("a Stripe customer's id", customer, "_", err) < 0))
        return -1;
    return request->time_zone[0] ? zone_check(request->time_zone, err) : 0;
}

static int apply_details(Account *account, const Bothy__V1__AccountServiceUpdateRequest *request, struct err *err) {
    static const char *const names[] = { "legal_name", "address", "tax_id", "stripe_customer_id", "time_zone" };
    size_t cleared_count = 0, changed_count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = message_get_string(request, names[i]);
        bool is_cleared = false;
        for (size_t k = 0; k < request->n_clear; k++)
            if (text_equal(request->clear[k], names[i])) is_cleared = ++cleared_count;
        if (is_cleared && value[0])
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` is both given and to be cleared; choose one", names[i]);
        if (!is_cleared && !value[0]) continue;
        unsigned offset = protobuf_c_message_descriptor_get_field_by_name(account->base.descriptor, names[i])->offset;
        *(const char **)field_at(account, offset) = value;
        changed_count++;
    }
    if (cleared_count < request->n_clear)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "only legal_name, address, tax_id, stripe_customer_id and time_zone can be cleared");
    return changed_count ? 0
                         : err_set(err, ERR_INVALID_ARGUMENT, 0,
                                   "there is nothing to change; give a detail, such as a legal name");
}

int api_account_update(struct job *job, struct err *err) {
    Bothy__V1__AccountServiceUpdateRequest request = *(const Bothy__V1__AccountServiceUpdateRequest *)job->request;
    scoped(buf_free) struct buf address = { 0 };
    if (check_details(&request, err) < 0 || read_address(request.address, &address, err) < 0) return -1;
    request.address = (char *)buf_cstr(&address);
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    scoped(terms_free) struct terms terms = books_terms(books, job->caller->tenant);
    StoredAccount stored = *terms.account;
    Account account = *stored.account;
    if (apply_details(&account, &request, err) < 0) return -1;

    /* The closed months keep the zone that they had. */
    PastZone past = BOTHY__INTERNAL__V1__PAST_ZONE__INIT;
    past.last_month = terms.closing_count ? terms.closings[terms.closing_count - 1].month : 0;
    past.time_zone = (char *)terms_zone(&terms, past.last_month);
    scoped(drop_mem) PastZone **past_zones = extended(stored.past_zones, stored.n_past_zones, &past);
    uint32_t kept_month = stored.n_past_zones ? past_zones[stored.n_past_zones - 1]->last_month : 0;
    stored.past_zones = past_zones;
    stored.n_past_zones += past.last_month > kept_month && !text_equal(account.time_zone, stored.account->time_zone);
    return put(books, &stored, &account, err) < 0 ? -1 : api_account_get(job, err);
}

/* ---- Plans ---- */

static int assign(struct books *books, const struct terms *terms, const char *plan, struct when start,
                  struct err *err) {
    uint64_t second = terms_resolve(terms, start);
    if (second < terms_open_from(terms))
        return err_set(err, ERR_MONTH_CLOSED, 0, "%s has been closed, so its plan cannot change; start at %s or later",
                       month_text(terms->closings[terms->closing_count - 1].month).text,
                       month_text(terms->closings[terms->closing_count - 1].month + 1).text);
    Account account = *terms->account->account;
    struct when other;
    while (account.n_assignments &&
           when_parse(account.assignments[account.n_assignments - 1]->start, &other, err) == 0 &&
           terms_resolve(terms, other) >= second)
        account.n_assignments--;
    if (account.n_assignments >= ASSIGNMENTS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "an account has at most %d assignments; start this one earlier",
                       ASSIGNMENTS_MAX);
    struct short_text text = when_text(start);
    Assignment added = BOTHY__V1__ASSIGNMENT__INIT;
    added.plan = (char *)plan;
    added.start = text.text;
    scoped(drop_mem) Assignment **assignments = extended(account.assignments, account.n_assignments, &added);
    account.assignments = assignments;
    /* The same plan again would only cut the month's allowances and tiers in two. */
    account.n_assignments +=
        !text_equal(plan, account.n_assignments ? assignments[account.n_assignments - 1]->plan : "");
    return put(books, terms->account, &account, err);
}

static struct when next_second(void) { return (struct when){ .wall_us = (int64_t)(second_now() + 1) * US_PER_S }; }

static bool plan_exists(const struct terms *terms, const char *name) {
    for (size_t i = 0; i < terms->plan_count; i++)
        if (text_equal(terms->plans[i]->name, name)) return true;
    return false;
}

int api_account_assign_plan(struct job *job, struct err *err) {
    const Bothy__V1__AccountServiceAssignPlanRequest *request = job->request;
    struct when start = { .wall_us = (int64_t)second_now() * US_PER_S };
    if (request->start[0] && when_parse(request->start, &start, err) < 0) return -1;
    if (start.is_date) start.date.day = start.date.day ?: 1;
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    scoped(terms_free) struct terms terms = books_terms(books, job->caller->tenant);
    if (!plan_exists(&terms, request->plan))
        return err_set(err, ERR_PLAN_NOT_FOUND, 0, "there is no plan \"%.80s\"; `bothy billing plan ls` lists them",
                       request->plan);
    return assign(books, &terms, request->plan, start, err) < 0 ? -1 : api_account_get(job, err);
}

int account_retire(struct books *all, const char *tenant, struct err *err) {
    scoped(books_drop_pen) struct books *books = books_take_pen(all);
    scoped(terms_free) struct terms terms = books_terms(books, tenant);
    const Account *account = terms.account->account;
    if (!account->n_assignments || !account->assignments[account->n_assignments - 1]->plan[0]) return 0;
    return assign(books, &terms, "", next_second(), err);
}

/* ---- Credits ---- */

static int check_new_credit(const Account *account, const Credit *credit, bool *ret_is_repeat, struct err *err) {
    for (size_t i = 0; i < account->n_credits; i++) {
        const Credit *other = account->credits[i];
        if (!(*ret_is_repeat = text_equal(other->name, credit->name))) continue;
        if (text_equal(other->amount, credit->amount) && text_equal(other->last_month, credit->last_month)) return 0;
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "the tenant has a credit \"%s\" of %s %s; give this one another name", other->name,
                       other->amount, other->currency);
    }
    if (account->n_credits < CREDITS_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "an account has at most %d credits; issue a credit note instead",
                   CREDITS_MAX);
}

int api_account_grant_credit(struct job *job, struct err *err) {
    const Bothy__V1__AccountServiceGrantCreditRequest *request = job->request;
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    scoped(terms_free) struct terms terms = books_terms(books, job->caller->tenant);
    const char *currency = terms_stretch(&terms, second_now()).plan->currency;
    money amount;
    uint32_t month = 0;
    if (name_check("a credit's name", request->name, err) < 0 ||
        money_parse(request->amount, currency, &amount, err) < 0 ||
        (request->last_month[0] && month_parse(request->last_month, &month, err) < 0))
        return -1;
    if (!amount)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a credit of nothing does nothing; give an amount over 0");
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    struct decimal amount_text = money_text(amount, currency);
    struct short_text last_month = month_text(month);
    Credit credit = BOTHY__V1__CREDIT__INIT;
    credit.name = request->name;
    credit.amount = amount_text.text;
    credit.currency = (char *)currency;
    credit.last_month = month ? last_month.text : "";
    credit.create_time = &now;
    Account account = *terms.account->account;
    bool is_repeat = false;
    if (check_new_credit(&account, &credit, &is_repeat, err) < 0) return -1;
    scoped(drop_mem) Credit **credits = extended(account.credits, account.n_credits++, &credit);
    account.credits = credits;
    return !is_repeat && put(books, terms.account, &account, err) < 0 ? -1 : api_account_get(job, err);
}
