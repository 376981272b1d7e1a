/* AccountService. */
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

static void describe_assignment(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Assignment *from = message;
    *(struct bothy_assignment *)item = (struct bothy_assignment){
        .plan = from->plan,
        .start = from->start,
    };
}

static const struct result_type assignment_type = { sizeof(struct bothy_assignment), describe_assignment };

static void describe_credit(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Credit *from = message;
    *(struct bothy_credit *)item = (struct bothy_credit){
        .name = from->name,
        .amount = from->amount,
        .remaining = from->remaining,
        .currency = from->currency,
        .last_month = from->last_month,
        .create_time_us = result_time_us(from->create_time),
    };
}

static const struct result_type credit_type = { sizeof(struct bothy_credit), describe_credit };

static void describe_account(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Account *from = message;
    *(struct bothy_account *)item = (struct bothy_account){
        .tenant = from->tenant,
        .legal_name = from->legal_name,
        .address = from->address,
        .tax_id = from->tax_id,
        .stripe_customer_id = from->stripe_customer_id,
        .time_zone = from->time_zone,
        .plan = from->plan,
        .currency = from->currency,
        .assignments = result_members(pool, from, "assignments", &assignment_type),
        .credits = result_members(pool, from, "credits", &credit_type),
    };
}

static const struct result_type account_type = { sizeof(struct bothy_account), describe_account };

const struct bothy_account *bothy_account_get(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__AccountServiceGetRequest request = BOTHY__V1__ACCOUNT_SERVICE_GET_REQUEST__INIT;
    return client_get(client, METHOD_ACCOUNT_GET, &request, &account_type, error);
}

const struct bothy_account *bothy_account_update(struct bothy *client, const char *tenant,
                                                 const struct bothy_account_changes *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__AccountServiceUpdateRequest request = BOTHY__V1__ACCOUNT_SERVICE_UPDATE_REQUEST__INIT;
    struct bothy_account_changes changes;
    struct err err;
    if (options_read(&changes, given, &err) < 0) return client_refuse(client, &err, error);
    const struct {
        char *name;
        const char *value;
    } details[] = { { "legal_name", changes.legal_name },
                    { "address", changes.address },
                    { "tax_id", changes.tax_id },
                    { "stripe_customer_id", changes.stripe_customer_id },
                    { "time_zone", changes.time_zone } };
    char *cleared[COUNT_OF(details)];
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        MEMBER(&request, details[i].name, char *) = request_text(&pool, details[i].value);
        if (details[i].value && !details[i].value[0]) cleared[request.n_clear++] = details[i].name;
    }
    request.clear = cleared;
    request.tenant = request_text(&pool, tenant);
    return client_get(client, METHOD_ACCOUNT_UPDATE, &request, &account_type, error);
}

const struct bothy_account *bothy_account_assign_plan(struct bothy *client, const char *tenant, const char *plan,
                                                      const char *start, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__AccountServiceAssignPlanRequest request = BOTHY__V1__ACCOUNT_SERVICE_ASSIGN_PLAN_REQUEST__INIT;
    request.tenant = request_text(&pool, tenant);
    request.plan = request_text(&pool, plan);
    request.start = request_text(&pool, start);
    return client_get(client, METHOD_ACCOUNT_ASSIGN_PLAN, &request, &account_type, error);
}

const struct bothy_account *bothy_account_grant_credit(struct bothy *client, const char *tenant, const char *name,
                                                       const char *amount, const char *last_month,
                                                       struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__AccountServiceGrantCreditRequest request = BOTHY__V1__ACCOUNT_SERVICE_GRANT_CREDIT_REQUEST__INIT;
    request.tenant = request_text(&pool, tenant);
    request.name = request_text(&pool, name);
    request.amount = request_text(&pool, amount);
    request.last_month = request_text(&pool, last_month);
    return client_get(client, METHOD_ACCOUNT_GRANT_CREDIT, &request, &account_type, error);
}
