/* WebhookService. */
#include "bothy/v1/webhook.pb-c.h"
#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/err.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "proto/call.h"
#include "proto/wire/message.h"
#include "proto/wire/name.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/state.h"
#include "scheduler/vault.h"
#include "scheduler/webhook/post.h"
#include "scheduler/webhook/webhooks.h"

#include <string.h>

#define SECRET_BYTES 24

static const StoredWebhook *store(struct scheduler *scheduler, Bothy__V1__Webhook *webhook, const char *secret) {
    scoped(buf_free) struct buf sealed = { 0 };
    vault_seal(scheduler->vault, slice_str(webhook->url), secret, &sealed);
    StoredWebhook stored = BOTHY__INTERNAL__V1__STORED_WEBHOOK__INIT;
    stored.tenant = webhook->tenant;
    stored.name = webhook->name;
    stored.webhook = webhook;
    stored.sealed_secret = bytes_of_slice(buf_slice(&sealed));
    return state_put(&scheduler->state, KIND_WEBHOOK, &stored);
}

static int check_type(const char *type, struct err *err) {
    size_t family = strspn(type, "abcdefghijklmnopqrstuvwxyz");
    const char *rest = type + family + (type[family] == '.');
    if (family && type[family] == '.' && strlen(type) <= NAME_CHARS_MAX &&
        (text_equal(rest, "*") || (*rest && !rest[strspn(rest, "abcdefghijklmnopqrstuvwxyz_")])))
        return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "\"%.80s\" is no type of event; write it like workspace.lost or workspace.*", type);
}

static int check(struct state *state, const char *tenant, const Bothy__V1__WebhookServiceCreateRequest *request,
                 struct err *err) {
    if (name_check("a webhook's name", request->name, err) < 0 || post_check_url(request->url, err) < 0) return -1;
    if (request->n_types > WEBHOOK_TYPES_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a webhook has at most %d types; use a family such as workspace.*",
                       WEBHOOK_TYPES_MAX);
    for (size_t i = 0; i < request->n_types; i++)
        if (check_type(request->types[i], err) < 0) return -1;
    if (state_get(state, KIND_WEBHOOK, state_key(tenant, request->name).text))
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "there is already a webhook \"%s\"; choose another name, or delete it", request->name);
    if (state_account(state, tenant)->counts[KIND_WEBHOOK] < WEBHOOKS_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "there are %d webhooks, which is the most; delete one",
                   WEBHOOKS_MAX);
}

void api_webhook_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__WebhookServiceCreateRequest *request = message;
    struct err err;
    if (check(&scheduler->state, call_header(call)->tenant, request, &err) < 0) return call_close(call, &err);
    uint8_t key[SECRET_BYTES];
    crypto_random(key, sizeof key);
    scoped(buf_free) struct buf secret = { 0 };
    buf_printf(&secret, WEBHOOK_SECRET_PREFIX);
    base64_encode(slice_of(key, sizeof key), &secret);
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    struct short_text cursor = state_event_id(&scheduler->state);
    Bothy__V1__Webhook webhook = BOTHY__V1__WEBHOOK__INIT;
    webhook.name = request->name;
    webhook.tenant = call_header(call)->tenant;
    webhook.url = request->url;
    webhook.n_types = request->n_types;
    webhook.types = request->types;
    webhook.create_time = &now;
    webhook.cursor = cursor.text;
    store(scheduler, &webhook, buf_cstr(&secret));
    Bothy__V1__WebhookServiceCreateResponse response = BOTHY__V1__WEBHOOK_SERVICE_CREATE_RESPONSE__INIT;
    response.webhook = &webhook;
    response.secret = (char *)buf_cstr(&secret);
    waiter_reply_when_saved(scheduler, call, &response);
}

static void *describe(const void *stored, const void *webhooks) { return webhooks_describe(webhooks, stored); }

void api_webhook_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_WEBHOOK], state_key(call_header(call)->tenant, "").text,
               describe, scheduler->webhooks);
}

void api_webhook_delete(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const char *name = message_get_string(request, "webhook");
    const StoredWebhook *stored =
        state_get(&scheduler->state, KIND_WEBHOOK, state_key(call_header(call)->tenant, name).text);
    if (!stored)
        return call_refuse(call, ERR_WEBHOOK_NOT_FOUND, "there is no webhook \"%.80s\"; `bothy webhook ls` lists them",
                           name);
    state_remove(&scheduler->state, KIND_WEBHOOK, stored);
    waiter_reply_when_saved(scheduler, call,
                            &(Bothy__V1__WebhookServiceDeleteResponse)BOTHY__V1__WEBHOOK_SERVICE_DELETE_RESPONSE__INIT);
}

void api_reseal_webhooks(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_WEBHOOK]) {
        const StoredWebhook *stored = entry->value;
        scoped(drop_mem) char *secret = webhooks_unseal(scheduler->vault, stored);
        if (secret && vault_is_stale(scheduler->vault, slice_of_bytes(stored->sealed_secret)))
            store(scheduler, stored->webhook, secret);
    }
}
