/* CharterService. A node may ask only on behalf of what is placed on it. */
#include "common/base/clock.h"
#include "proto/json.h"
#include "proto/peer_ticket.h"
#include "scheduler/api/api.h"
#include "scheduler/vault.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define IDENTITY_LIFETIME_S 300
#define CLOCK_SLACK_S 30

/* It borrows from the state. */
static bool identify(const struct node *node, char *id, Placement *ret_who) {
    const struct workspace *workspace = map_get(&node->workspaces, id);
    struct sandbox *sandbox = map_get(&node->sandboxes, id);
    if (workspace) *ret_who = *workspace->stored->placement;
    if (sandbox)
        *ret_who = (Placement){
            .id = id, .name = id, .tenant = sandbox->tenant, .project = sandbox->project, .sandbox = true
        };
    return sandbox || (workspace && !workspace->stored->deleting);
}

static void sign(const struct scheduler *scheduler, struct call *call, const Placement *who, const char *audience) {
    json_int_t now_s = clock_wall_us() / US_PER_S;
    json_t *claims =
        json_pack("{ss ss ss sI sI ss ss ss sb}", "iss", scheduler->settings->api_url, "sub", who->id, "aud", audience,
                  "iat", now_s - CLOCK_SLACK_S, "exp", now_s + IDENTITY_LIFETIME_S, "tenant", who->tenant, "project",
                  who->project, "workspace", who->name, "sandbox", who->sandbox);
    Bothy__Internal__V1__CharterServiceSignResponse response = BOTHY__INTERNAL__V1__CHARTER_SERVICE_SIGN_RESPONSE__INIT;
    scoped(drop_mem) char *token = response.token = vault_sign(scheduler->vault, claims);
    response.lifetime_ms = IDENTITY_LIFETIME_S * 1000;
    call_reply(call, &response);
}

/* DNS does not keep a name's case. */
static const struct workspace *find_in_project(const struct state *state, const Placement *who, const char *name) {
    CallHeader within = CALL_HEADER_INIT;
    within.tenant = who->tenant;
    within.only_project = who->project;
    struct err missing;
    const struct workspace *found = state_find_workspace(state, &within, name, &missing);
    struct key prefix = state_key(who->tenant, "");
    for (const struct map_entry *entry = NULL;
         !found && (entry = map_next(&state->names, prefix.text, entry ? entry->key : NULL));)
        if (strcasecmp(entry->key + strlen(prefix.text), name) == 0)
            found = state_find_workspace(state, &within, entry->key + strlen(prefix.text), &missing);
    return found;
}

static void find_peer(const struct scheduler *scheduler, struct call *call, const Placement *who, const char *name) {
    const struct workspace *peer = find_in_project(&scheduler->state, who, name);
    if (!peer) return call_refuse(call, ERR_WORKSPACE_NOT_FOUND, "the project has no workspace \"%.80s\"", name);
    if (!peer->node->ready) return call_refuse(call, ERR_UNAVAILABLE, "that workspace's node is not answering");
    Bothy__Internal__V1__CharterServiceFindPeerResponse response =
        BOTHY__INTERNAL__V1__CHARTER_SERVICE_FIND_PEER_RESPONSE__INIT;
    response.workspace_id = peer->stored->placement->id;
    response.node = peer->node->name;
    response.node_address = peer->node->info->address;
    scoped(drop_mem) char *ticket = response.ticket =
        peer_ticket_make(peer->node->info->ticket_key, response.workspace_id, clock_wall_us());
    call_reply(call, &response);
}

void api_charter_ask(struct scheduler *scheduler, const struct node *node, struct call *call, const void *request) {
    Placement who;
    if (!identify(node, call_header(call)->workspace_id, &who))
        call_refuse(call, ERR_WORKSPACE_NOT_FOUND, "the scheduler does not know of it on that node; try again");
    else if (call_method(call)->id == METHOD_CHARTER_SIGN)
        sign(scheduler, call, &who, message_get_string(request, "audience"));
    else
        find_peer(scheduler, call, &who, message_get_string(request, "workspace"));
}

static void close_when_over(void *call) {
    if (call_peer_closed(call)) call_close(call, NULL);
}

void api_charter_publish(struct scheduler *scheduler, struct call *call) {
    const char *issuer = scheduler->settings->api_url;
    scoped(buf_free) struct buf key_set = { 0 }, discovery = { 0 };
    json_append(&key_set, vault_key_set(scheduler->vault));
    json_append(&discovery,
                json_pack("{ss ss+ s[s] s[s] s[s]}", "issuer", issuer, "jwks_uri", issuer, "/.well-known/jwks.json",
                          "response_types_supported", "id_token", "subject_types_supported", "public",
                          "id_token_signing_alg_values_supported", "ES256"));
    Bothy__Internal__V1__CharterServicePublishResponse response =
        BOTHY__INTERNAL__V1__CHARTER_SERVICE_PUBLISH_RESPONSE__INIT;
    response.key_set = (char *)buf_cstr(&key_set);
    response.discovery = (char *)buf_cstr(&discovery);
    call_send(call, &response);
    call_watch(call, close_when_over, call);
}
