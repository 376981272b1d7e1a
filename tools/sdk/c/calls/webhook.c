/* WebhookService. */
#include "bothy/v1/webhook.pb-c.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/client.h"

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Webhook *from = message;
    *(struct bothy_webhook *)item = (struct bothy_webhook){
        .name = from->name,
        .tenant = from->tenant,
        .url = from->url,
        .types = result_strings(pool, from->types, from->n_types),
        .secret = message_get_string(response, "secret"),
        .cursor = from->cursor,
        .error = from->error,
        .failure_count = from->failure_count,
        .dropped_count = from->dropped_count,
        .create_time_us = result_time_us(from->create_time),
        .retry_time_us = result_time_us(from->retry_time),
    };
}

static const struct result_type webhook_type = { sizeof(struct bothy_webhook), describe };

const struct bothy_webhook *bothy_webhook_create(struct bothy *client, const char *name, const char *url,
                                                 const char *const *types, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__WebhookServiceCreateRequest request = BOTHY__V1__WEBHOOK_SERVICE_CREATE_REQUEST__INIT;
    request.name = request_text(&pool, name);
    request.url = request_text(&pool, url);
    request_set_strings(&pool, &request, "types", types);
    return client_get(client, METHOD_WEBHOOK_CREATE, &request, &webhook_type, error);
}

const struct bothy_webhook_list *bothy_webhook_list(struct bothy *client, struct bothy_error *error) {
    Bothy__V1__WebhookServiceListRequest request = BOTHY__V1__WEBHOOK_SERVICE_LIST_REQUEST__INIT;
    return client_list(client, METHOD_WEBHOOK_LIST, &request, &webhook_type, error);
}

int bothy_webhook_delete(struct bothy *client, const char *webhook, struct bothy_error *error) {
    Bothy__V1__WebhookServiceDeleteRequest request = BOTHY__V1__WEBHOOK_SERVICE_DELETE_REQUEST__INIT;
    request.webhook = (char *)webhook;
    return client_tell(client, METHOD_WEBHOOK_DELETE, &request, error);
}
