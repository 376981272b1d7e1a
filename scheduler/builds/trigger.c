/* TriggerService, and the pushes that come to a trigger. They are as GitHub, Gitea and Forgejo send them. */
#include "common/base/clock.h"
#include "common/crypto.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/saving/saver.h"
#include "scheduler/state/access.h"
#include "scheduler/state/tenancy.h"
#include "scheduler/vault.h"

#include "proto/wire/caller.h"
#include <openssl/crypto.h>
#include <sys/param.h>

#define TRIGGERS_MAX 200 /* For each tenant. */
#define DELIVERIES_KEPT 100
#define SECRET_CHARS 40

typedef Bothy__V1__Trigger Trigger;
typedef Bothy__Internal__V1__PushServiceDeliverRequest Push;

static char *unseal(const struct scheduler *scheduler, const StoredTrigger *stored) {
    return vault_unseal(scheduler->vault, slice_str(state_key(stored->tenant, stored->name).text),
                        slice_of_bytes(stored->sealed_secret));
}

static void store(struct scheduler *scheduler, StoredTrigger stored, const char *secret) {
    scoped(buf_free) struct buf sealed = { 0 };
    vault_seal(scheduler->vault, slice_str(state_key(stored.tenant, stored.name).text), secret, &sealed);
    stored.sealed_secret = bytes_of_slice(buf_slice(&sealed));
    state_put(&scheduler->state, KIND_TRIGGER, &stored);
}

void api_reseal_triggers(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_TRIGGER]) {
        const StoredTrigger *stored = entry->value;
        scoped(drop_mem) char *secret = unseal(scheduler, stored);
        if (secret && vault_is_stale(scheduler->vault, slice_of_bytes(stored->sealed_secret)))
            store(scheduler, *stored, secret);
    }
}

static Trigger *show(const struct scheduler *scheduler, const StoredTrigger *stored) {
    Trigger shown = *stored->trigger;
    scoped(drop_mem) char *url = shown.url =
        mem_printf("%s" PUSH_PATH "%s/%s", scheduler->settings->api_url, stored->tenant, stored->name);
    return message_clone(&shown);
}

static int check(struct state *state, const CallHeader *caller, const Trigger *trigger, struct err *err) {
    if (!trigger->source->git_url[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "give the trigger a `git_url`");
    if (name_check("a trigger's name", trigger->name, err) < 0 ||
        build_check_source(state, caller, trigger->project, trigger->source, err) < 0 ||
        (trigger->environment[0] && (name_check("an environment's name", trigger->environment, err) < 0 ||
                                     access_check_method(state, caller, METHOD_RELEASE_CREATE, err) < 0)))
        return -1;
    if (!text_equal(access_api_key_of(state, caller), caller->token_id))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "a trigger would outlast a minted token; use an API key");
    if (state_get(state, KIND_TRIGGER, state_project_key(caller->tenant, trigger->project, trigger->name).text))
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "there is already a trigger \"%s\"; choose another name, or delete it", trigger->name);
    if (state_account(state, caller->tenant)->counts[KIND_TRIGGER] >= TRIGGERS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d triggers; delete one", TRIGGERS_MAX);
    return tenancy_ensure_project(state, caller->tenant, trigger->project, timestamp_us(trigger->create_time), err)
               ? 0
               : -1;
}

void api_trigger_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TriggerServiceCreateRequest *request = message;
    const CallHeader *caller = call_header(call);
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    Source source = request->source ? *request->source : (Source)BOTHY__V1__SOURCE__INIT;
    source.git_ref = source.git_ref[0] ? source.git_ref : "main";
    Trigger trigger = BOTHY__V1__TRIGGER__INIT;
    if (!(trigger.project = request_project(call, request->project))) return;
    trigger.name = request->name;
    trigger.source = &source;
    trigger.file = request->file;
    trigger.environment = request->environment;
    trigger.create_time = &now;
    struct err err;
    if (check(&scheduler->state, caller, &trigger, &err) < 0) return call_close(call, &err);
    struct key name = state_key(trigger.project, trigger.name);
    char secret[SECRET_CHARS + 1];
    crypto_random_word(secret, SECRET_CHARS);
    StoredTrigger stored = BOTHY__INTERNAL__V1__STORED_TRIGGER__INIT;
    stored.tenant = caller->tenant;
    stored.name = name.text;
    stored.trigger = &trigger;
    stored.api_key = caller->token_id;
    store(scheduler, stored, secret);
    Bothy__V1__TriggerServiceCreateResponse response = BOTHY__V1__TRIGGER_SERVICE_CREATE_RESPONSE__INIT;
    scoped(drop_message) Trigger *shown = response.trigger = show(scheduler, &stored);
    response.secret = secret;
    waiter_reply_when_saved(scheduler, call, &response);
}

struct listing {
    const struct scheduler *scheduler;
    const struct call *call;
    const void *request;
};

static void *describe(const void *value, const void *ctx) {
    const struct listing *listing = ctx;
    const StoredTrigger *stored = value;
    return request_lists(listing->call, listing->request, stored->trigger->project) ? show(listing->scheduler, stored)
                                                                                    : NULL;
}

void api_trigger_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_TRIGGER], page_prefix(call).text, describe,
               &(struct listing){ scheduler, call, request });
}

void api_trigger_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__TriggerServiceDeleteRequest *request = message;
    const char *project = request_project(call, request->project);
    if (!project) return;
    const StoredTrigger *stored = state_get(
        &scheduler->state, KIND_TRIGGER, state_project_key(call_header(call)->tenant, project, request->trigger).text);
    if (!stored)
        return call_refuse(call, ERR_TRIGGER_NOT_FOUND,
                           "the project %s has no trigger \"%.80s\"; `bothy trigger ls` lists them", project,
                           request->trigger);
    state_remove(&scheduler->state, KIND_TRIGGER, stored);
    request_reply(scheduler, call, NULL);
}

/* ---- Pushes ---- */

static bool is_signed(const struct scheduler *scheduler, const StoredTrigger *stored, const Push *push) {
    scoped(drop_mem) char *secret = stored ? unseal(scheduler, stored) : NULL;
    if (!secret || strlen(push->signature) != 2 * (size_t)SHA256_BYTES) return false;
    struct sha256 mac = crypto_hmac(slice_str(secret), slice_of_bytes(push->body));
    struct sha256_hex hex;
    text_hex(slice_of(mac.bytes, sizeof mac.bytes), hex.text);
    return CRYPTO_memcmp(hex.text, push->signature, sizeof hex.text) == 0;
}

/* Why it begins no build, or NULL. */
static const char *judge(const StoredTrigger *stored, const json_t *event, const char *delivery) {
    const char *ref = json_string_value(json_object_get(event, "ref")),
               *commit = json_string_value(json_object_get(event, "after"));
    if (!ref || !commit || (strlen(commit) != 40 && strlen(commit) != 64) || commit[strspn(commit, "0123456789abcdef")])
        return "that is no push";
    if (!text_equal(text_after(ref, "refs/heads/") ?: "", stored->trigger->source->git_ref))
        return "that is another branch";
    if (!commit[strspn(commit, "0")]) return "the branch was deleted";
    for (size_t i = 0; i < stored->n_deliveries; i++)
        if (text_equal(stored->deliveries[i], delivery)) return "that push has been built";
    return NULL;
}

static const StoredBuild *build_push(struct state *state, const StoredTrigger *stored, const char *commit,
                                     char *delivery, struct err *err) {
    const Trigger *trigger = stored->trigger;
    Source source = *trigger->source;
    source.git_ref = (char *)commit;
    Build draft = BOTHY__V1__BUILD__INIT;
    draft.tenant = stored->tenant;
    draft.project = trigger->project;
    draft.kind = BUILD_KIND(PIPELINE);
    draft.source = &source;
    draft.environment = trigger->environment;
    draft.trigger = trigger->name;
    BuildPlan plan = BOTHY__INTERNAL__V1__BUILD_PLAN__INIT;
    plan.file = trigger->file;
    struct asker asker = build_asker(state, stored->api_key, clock_wall_us());
    const StoredBuild *build = build_create(state, draft, plan, &asker, err);
    if (!build) return NULL;
    char *deliveries[DELIVERIES_KEPT];
    StoredTrigger next = *stored;
    next.deliveries = deliveries;
    next.n_deliveries = MIN(stored->n_deliveries, DELIVERIES_KEPT - 1);
    for (size_t i = 0; i < next.n_deliveries; i++)
        deliveries[i] = stored->deliveries[stored->n_deliveries - next.n_deliveries + i];
    deliveries[next.n_deliveries++] = delivery;
    state_put(state, KIND_TRIGGER, &next);
    return build;
}

void api_push_deliver(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Push *push = message;
    const StoredTrigger *stored = state_get(&scheduler->state, KIND_TRIGGER, push->trigger);
    if (!is_signed(scheduler, stored, push))
        return call_refuse(call, ERR_UNAUTHENTICATED,
                           "there is no such trigger, or X-Hub-Signature-256 is not made with its secret; check both");
    if (saver_trouble(scheduler->saver))
        return call_refuse(call, ERR_UNAVAILABLE, "no build can begin now; send it again");
    json_auto_t *event =
        push->body.len ? json_loadb((const char *)push->body.data, push->body.len, JSON_ALLOW_NUL, NULL) : NULL;
    if (!event)
        return call_refuse(call, ERR_MALFORMED,
                           "the body is not JSON; set the webhook's content type to application/json");
    struct sha256_hex delivery = crypto_sha256_hex(slice_of_bytes(push->body));
    delivery.text[16] = '\0';
    Bothy__Internal__V1__PushServiceDeliverResponse response = BOTHY__INTERNAL__V1__PUSH_SERVICE_DELIVER_RESPONSE__INIT;
    if ((response.message = (char *)judge(stored, event, delivery.text))) return call_reply(call, &response);
    struct err err;
    const StoredBuild *build =
        build_push(&scheduler->state, stored, json_string_value(json_object_get(event, "after")), delivery.text, &err);
    if (!build) return call_close(call, &err);
    scoped(drop_mem) char *id = response.build = mem_strdup(build->name);
    response.message = "a build has begun";
    jobs_dispatch(scheduler);
    waiter_reply_when_saved(scheduler, call, &response);
}
