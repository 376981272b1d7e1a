/* An operator who embeds bothy: onboards customers as tenants, suspends them, and deletes them, checking at each step
 * what their keys can do. It keeps no state of its own. If it dies, run it again: the call that onboards a customer
 * gives the same tenant and the same key each time.
 *     example-tenants [COUNT]      with BOTHY_ADMIN_TOKEN, or the saved profile */
#include <bothy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_DEFAULT 500
#define COUNT_MAX 100000

struct customer {
    char id[48]; /* Ours: a row in our own database. */
    const struct bothy_tenant *tenant;
};

static int fail(const struct customer *customer, const char *reason, const char *message) {
    (void)fprintf(stderr, "%s: %s: %s\n", customer->id, reason, message);
    return -1;
}

/* Frees a call's result, or reports its error. */
static int check(const struct customer *customer, const void *result, const struct bothy_error *error) {
    if (!result) return fail(customer, error->reason, error->message);
    bothy_free(result);
    return 0;
}

/* Calls as the customer would. Their key must reach their own tenant, or be refused with that gRPC code. */
enum outcome { WORKS = 0, PERMISSION_DENIED = 7, UNAUTHENTICATED = 16 };
static int try_key(struct bothy *client, const struct customer *customer, enum outcome expected) {
    struct bothy_error error;
    bothy_use_token(client, customer->tenant->key->secret); /* The operator's calls go on sending the operator's. */
    const struct bothy_tenant *own = bothy_tenant_get(client, NULL, &error);
    int rc = 0;
    if (!own && error.code != (int)expected)
        rc = fail(customer, error.reason, error.message);
    else if (own && (expected != WORKS || strcmp(own->external_id, customer->id) != 0))
        rc = fail(customer, "the key should not have reached this tenant", own->name);
    bothy_free(own);
    return rc;
}

static int onboard(struct bothy *client, struct customer *customer) {
    const struct bothy_quota *plan = BOTHY_OPTIONS(bothy_quota, .workspaces = 3, .cpu_millicores = 4000,
                                                   .memory_bytes = UINT64_C(4) << 30, .requests_per_second = 50);
    struct bothy_error error;
    customer->tenant = bothy_tenant_create(
        client, BOTHY_OPTIONS(bothy_tenant_options, .external_id = customer->id, .quota = plan, .create_key = true),
        &error);
    if (!customer->tenant) return fail(customer, error.reason, error.message);
    /* An earlier run may have got as far as suspending it. */
    if (strcmp(customer->tenant->state, "suspended") == 0 &&
        check(customer, bothy_tenant_resume(client, customer->tenant->name, &error), &error) < 0)
        return -1;
    return try_key(client, customer, WORKS);
}

static int suspend(struct bothy *client, struct customer *customer) {
    struct bothy_error error;
    if (check(customer,
              bothy_tenant_suspend(client, customer->tenant->name,
                                   BOTHY_OPTIONS(bothy_suspension, .message = "the trial has ended"), &error),
              &error) < 0)
        return -1;
    return try_key(client, customer, PERMISSION_DENIED);
}

static int offboard(struct bothy *client, struct customer *customer) {
    struct bothy_error error;
    if (check(customer, bothy_tenant_delete(client, customer->tenant->name, &error), &error) < 0) return -1;
    return try_key(client, customer, UNAUTHENTICATED);
}

static int for_each(struct bothy *client, struct customer *customers, long count,
                    int (*step)(struct bothy *client, struct customer *customer), const char *done) {
    for (long i = 0; i < count; i++)
        if (step(client, &customers[i]) < 0) return -1;
    printf("%s %ld tenants\n", done, count);
    return fflush(stdout);
}

int main(int argc, char **argv) {
    char *end = "";
    long count = argc > 1 ? strtol(argv[1], &end, 10) : COUNT_DEFAULT;
    if (argc > 2 || *end || count < 1 || count > COUNT_MAX) {
        (void)fprintf(stderr, "usage: example-tenants [COUNT], from 1 to %d\n", COUNT_MAX);
        return 2;
    }
    struct customer *customers = calloc((size_t)count, sizeof *customers);
    if (!customers) abort();
    for (long i = 0; i < count; i++)
        (void)snprintf(customers[i].id, sizeof customers[i].id, "example-customer-%ld", i + 1);

    struct bothy_error error;
    struct bothy *client = bothy_open(NULL, &error);
    if (!client) (void)fprintf(stderr, "%s: %s\n", error.reason, error.message);
    bool failed = !client || for_each(client, customers, count, onboard, "onboarded") < 0 ||
                  for_each(client, customers, count, suspend, "suspended") < 0 ||
                  for_each(client, customers, count, offboard, "deleted") < 0;

    for (long i = 0; i < count; i++) bothy_free(customers[i].tenant);
    free(customers);
    bothy_close(client);
    return failed;
}
