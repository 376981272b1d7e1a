/* NodeService. */
#include "bothy/internal/v1/placement.pb-c.h"
#include "bothy/v1/access.pb-c.h"
#include "bothy/v1/node.pb-c.h"
#include "bothy/v1/types.pb-c.h"
#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/err.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/call.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"
#include "proto/wire/name.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/access.h"
#include "scheduler/state/member.h"
#include "scheduler/state/move.h"
#include "scheduler/state/state.h"

#include "scheduler/state/place.h"
#include <assert.h>
#include <stdlib.h>

#define INVITATION_MS_DEFAULT (3600 * 1000)

struct key api_node_subject(const char *name) { return state_key("-node", name); }

struct asker {
    struct scheduler *scheduler;
    const struct node *node;
    struct call *call;
    node_handler_fn *handle;
};

static void on_asked(void *ctx) {
    const void *request;
    struct err err = { ERR_MALFORMED, "the request has no message; send one" };
    struct asker asker = *(struct asker *)ctx;
    /* The scheduler ends its calls before it goes. */
    enum call_event event = call_peer_closed(asker.call) ? CALL_FAILED : call_receive(asker.call, &request, &err);
    if (event == CALL_WAIT) return;
    free(ctx);
    call_watch(asker.call, NULL, NULL);
    event == CALL_MESSAGE ? asker.handle(asker.scheduler, asker.node, asker.call, request)
                          : call_close(asker.call, &err);
}

void api_serve_node(struct scheduler *scheduler, struct call *call, const char *node_name, node_handler_fn *handle) {
    struct asker asker = { scheduler, state_node(&scheduler->state, node_name), call, handle };
    call_watch(call, on_asked, mem_copy(&asker, sizeof asker));
}

/* Those that it names itself, and those that it has fetched from the store. */
static char **list_images(const struct state *state, const Bothy__Internal__V1__NodeInfo *info, size_t *ret_count) {
    char **names = mem_alloc(info->n_images + state->image_aliases.count, sizeof *names);
    for (*ret_count = 0; *ret_count < info->n_images; ++*ret_count) names[*ret_count] = info->images[*ret_count]->key;
    MAP_FOREACH(entry, &state->image_aliases) {
        const StoredImage *image = entry->value;
        if (!message_pairs_get(MESSAGE_PAIRS(info->images), info->n_images, image->alias) &&
            place_has_digest(info, image->name))
            names[(*ret_count)++] = image->alias;
    }
    return names;
}

static void *describe(const void *record, const void *state) {
    static const Bothy__Internal__V1__NodeInfo unknown = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    const StoredNode *stored = record;
    const struct node *node = map_get(&((const struct state *)state)->nodes, stored->name);
    const Bothy__Internal__V1__NodeInfo *info = node->info ? node->info : &unknown;
    Bothy__V1__Resources capacity = BOTHY__V1__RESOURCES__INIT, reserved = BOTHY__V1__RESOURCES__INIT;
    capacity.cpu_millicores = info->cpu_millicores;
    capacity.memory_bytes = info->memory_bytes;
    reserved.cpu_millicores = (uint32_t)(node->workspace_load.cpu_millicores + node->sandbox_load.cpu_millicores);
    reserved.memory_bytes = node->workspace_load.memory_bytes + node->sandbox_load.memory_bytes;

    Bothy__V1__Node view = BOTHY__V1__NODE__INIT;
    view.name = stored->name;
    view.state = member_state(node);
    view.capacity = &capacity;
    view.reserved = &reserved;
    view.workspace_count = node->workspace_load.count;
    view.sandbox_count = node->sandbox_load.count;
    view.volume_count = (uint32_t)node->volumes.count;
    scoped(drop_mem) char **images = view.images = list_images(state, info, &view.n_images);
    view.n_labels = stored->n_labels;
    view.labels = (void *)stored->labels;
    view.tenant = stored->tenant;
    view.cordoned = stored->cordoned;
    view.draining = stored->draining;
    view.drained = member_is_drained(state, node);
    view.refusal = info->refusal;
    view.public_key = stored->public_key;
    view.version = info->version;
    return message_clone(&view);
}

/* All the responses that hold a node have one form. */
/* For the methods whose response has `node` alone. */
static void reply(struct scheduler *scheduler, struct call *call, const struct node *node) {
    Bothy__V1__NodeServiceGetResponse response = { .base = { method_response(call_method(call)) } };
    assert(response.base.descriptor->sizeof_message == sizeof response);
    scoped(drop_message) Bothy__V1__Node *view = response.node = describe(node->stored, &scheduler->state);
    call_method(call)->effect == EFFECT_READS ? call_reply(call, &response)
                                              : waiter_reply_when_saved(scheduler, call, &response);
}

/* The request's node. Otherwise it closes the call. */
static struct node *find(struct scheduler *scheduler, struct call *call, const void *request) {
    struct err err;
    struct node *node = member_find(&scheduler->state, message_get_string(request, "node"), &err);
    if (!node) call_close(call, &err);
    return node;
}

void api_node_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_NODE], "", describe, &scheduler->state);
}

void api_node_get(void *scheduler, struct call *call, const void *request) {
    const struct node *node = find(scheduler, call, request);
    if (node) reply(scheduler, call, node);
}

void api_node_update(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const struct node *node = find(scheduler, call, request);
    struct err err;
    if (!node) return;
    member_update(&scheduler->state, node->name, request, &err) < 0 ? call_close(call, &err)
                                                                    : reply(scheduler, call, node);
}

void api_node_cordon(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    enum method_id method = call_method(call)->id;
    struct node *node = find(scheduler, call, request);
    if (!node) return;
    bool cordoned = method != METHOD_NODE_UNCORDON;
    member_set_cordon(&scheduler->state, node, cordoned,
                      cordoned && (method == METHOD_NODE_DRAIN || node->stored->draining));
    moves_advance(&scheduler->state, node, scheduler_now());
    reply(scheduler, call, node);
}

/* An invitation is a minted token that can make one call, so it expires and is audited as any other. */
static const StoredToken *invite(struct state *state, const CallHeader *caller,
                                 const Bothy__V1__NodeServiceInviteRequest *request, const struct token_secret *secret,
                                 struct err *err) {
    Bothy__V1__NodeServiceUpdateRequest update = BOTHY__V1__NODE_SERVICE_UPDATE_REQUEST__INIT;
    update.n_labels = request->n_labels;
    update.labels = (void *)request->labels;
    update.dedicate_to = request->dedicate_to;
    Google__Protobuf__Duration lifetime = duration_from_ms(INVITATION_MS_DEFAULT);
    scoped(drop_mem) char *name = mem_printf("invitation of the node %.63s", request->node);
    Bothy__V1__TokenServiceMintRequest mint = BOTHY__V1__TOKEN_SERVICE_MINT_REQUEST__INIT;
    mint.name = name;
    mint.lifetime = request->lifetime ?: &lifetime;
    mint.n_methods = 1;
    mint.methods = (char *[]){ "NodeService/Join" };
    CallHeader operator= * caller;
    operator.tenant = "";
    if (name_check("a node's name", request->node, err) < 0) return NULL;
    const StoredToken *token = access_mint(state, &operator, & mint, secret->id,
                                           crypto_sha256_hex(slice_str(secret->text)).text, clock_wall_us(), err);
    if (!token || member_update(state, request->node, &update, err) == 0) return token;
    access_revoke(state, token);
    return NULL;
}

void api_node_invite(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__NodeServiceInviteRequest *request = message;
    if (!scheduler->settings->scheduler_addresses.count || !scheduler->settings->billing_addresses.count)
        return call_refuse(call, ERR_FAILED_PRECONDITION,
                           "no other machine could reach this cluster; give the scheduler `scheduler_addresses` and "
                           "`billing_addresses`, as docs/operations.md describes");
    struct token_secret secret = crypto_new_token();
    struct err err;
    const StoredToken *token = invite(&scheduler->state, call_header(call), request, &secret, &err);
    scheduler_flush(scheduler);
    if (!token) return call_close(call, &err);
    Google__Protobuf__Timestamp expire_time = *token->token->expire_time;
    member_invite(&scheduler->state, state_node(&scheduler->state, request->node), secret.id);
    Bothy__V1__NodeServiceInviteResponse response = BOTHY__V1__NODE_SERVICE_INVITE_RESPONSE__INIT;
    response.secret = secret.text;
    response.expire_time = &expire_time;
    waiter_reply_when_saved(scheduler, call, &response);
}

static char **list_keys(const struct map *set, size_t *ret_count) {
    char **keys = mem_alloc(set->count + 1, sizeof *keys);
    MAP_FOREACH(entry, set) keys[(*ret_count)++] = entry->key;
    return keys;
}

void api_node_join(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const struct settings *settings = scheduler->settings;
    const Bothy__V1__NodeServiceJoinRequest *request = message;
    struct err err;
    const struct node *node = member_join(&scheduler->state, call_header(call)->token_id, request->public_key, &err);
    if (!node) return call_close(call, &err);
    Bothy__V1__NodeServiceJoinResponse response = BOTHY__V1__NODE_SERVICE_JOIN_RESPONSE__INIT;
    scoped(drop_mem) char **schedulers = list_keys(&settings->scheduler_addresses, &response.n_scheduler_addresses);
    scoped(drop_mem) char **billings = list_keys(&settings->billing_addresses, &response.n_billing_addresses);
    response.name = (char *)node->name;
    response.scheduler_addresses = schedulers;
    response.scheduler_key = scheduler->keys.public_hex;
    response.billing_addresses = billings;
    response.billing_key = settings->billing_key;
    waiter_reply_when_saved(scheduler, call, &response);
}

static bool answer_rotation(struct scheduler *scheduler, struct call *call, const struct workspace *none,
                            const void *name) {
    const struct node *node = state_node(&scheduler->state, name);
    if (!node->stored->public_key[0])
        call_refuse(call, ERR_ABORTED, "the node was revoked meanwhile");
    else if (!node->stored->rotating && node->ready)
        reply(scheduler, call, node);
    else
        return false;
    return true;
}

void api_node_rotate_key(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const struct node *node = find(scheduler, call, request);
    if (!node) return;
    if (!node->ready)
        return call_refuse(call, ERR_FAILED_PRECONDITION, "%s is not answering; revoke it and invite it again instead",
                           node->name);
    member_begin_rotation(&scheduler->state, node);
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, api_node_subject(node->name).text, answer_rotation, mem_strdup(node->name),
               "the node has not come back with its new key");
}

void api_node_revoke(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const struct node *node = find(scheduler, call, request);
    if (!node) return;
    member_revoke(&scheduler->state, node);
    reply(scheduler, call, node);
}

void api_node_delete(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct node *node = find(scheduler, call, request);
    struct err err;
    if (!node) return;
    if (member_delete(&scheduler->state, node, &err) < 0) return call_close(call, &err);
    waiter_reply_when_saved(scheduler, call,
                            &(Bothy__V1__NodeServiceDeleteResponse)BOTHY__V1__NODE_SERVICE_DELETE_RESPONSE__INIT);
}
