#include "scheduler/state/member.h"

#include "scheduler/state/access.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/spec.h"

#include <string.h>

#define NODE_STATE(name) BOTHY__V1__NODE_STATE__NODE_STATE_##name

static void announce(struct state *state, const struct node *node, char *type) {
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = type;
    event.node = (char *)node->name;
    state_emit(state, event);
}

static void put(struct state *state, const struct node *node, StoredNode stored) {
    stored.name = (char *)node->name;
    if (!message_equal(&stored, node->stored)) state_put(state, KIND_NODE, &stored);
}

struct node *member_find(const struct state *state, const char *name, struct err *err) {
    if (state_get(state, KIND_NODE, name)) return map_get(&state->nodes, name);
    err_set(err, ERR_NODE_NOT_FOUND, 0, "there is no node \"%.80s\"; `bothy admin node ls` lists them", name);
    return NULL;
}

Bothy__V1__NodeState member_state(const struct node *node) {
    if (node->stored->public_key[0]) return node->ready ? NODE_STATE(READY) : NODE_STATE(UNREACHABLE);
    return node->stored->has_joined ? NODE_STATE(REVOKED) : NODE_STATE(INVITED);
}

bool member_is_drained(const struct state *state, const struct node *node) {
    if (!node->stored->draining || node->volumes.count || node->sandboxes.count) return false;
    MAP_FOREACH(entry, &node->workspaces)
        if (!((const struct workspace *)entry->value)->stored->deleting) return false;
    return node->ready ? !node->formers.count : node->errand_number <= state->saved_number;
}

static StoredNode with_key(const struct node *node, const char *key) {
    StoredNode stored = *node->stored;
    stored.public_key = (char *)key;
    stored.next_key = "";
    stored.rotating = false;
    stored.has_joined |= key[0] != '\0';
    return stored;
}

void member_configure(struct state *state, const struct map *keys) {
    MAP_FOREACH(entry, keys) state_node(state, entry->key);
    MAP_FOREACH(entry, &state->nodes) {
        const struct node *node = entry->value;
        scoped(drop_mem) char *key = mem_strdup(map_get(keys, node->name) ?: "");
        text_lower(key);
        if (text_equal(key, node->stored->configured_key)) continue;
        StoredNode stored = with_key(node, key);
        stored.configured_key = key;
        put(state, node, stored);
    }
}

void member_list_keys(const struct state *state, struct map *names) {
    MAP_FOREACH(entry, &state->tables[KIND_NODE]) {
        const StoredNode *stored = entry->value;
        if (stored->public_key[0]) map_put(names, stored->public_key, stored->name);
        if (stored->next_key[0]) map_put(names, stored->next_key, stored->name);
    }
}

int member_update(struct state *state, const char *name, const Bothy__V1__NodeServiceUpdateRequest *request,
                  struct err *err) {
    if (name_check("a node's name", name, err) < 0) return -1;
    if (!map_get(&state->nodes, name) && state->nodes.count >= NODES_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a cluster has at most %d nodes; use an old name", NODES_MAX);
    if (request->dedicate_to[0] && request->open_to_all)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "give `dedicate_to` or `open_to_all`, not both");
    if (request->dedicate_to[0] && !state_find_tenant(state, request->dedicate_to, err)) return -1;
    const struct node *node = state_node(state, name);
    StoredNode stored = *node->stored;
    scoped(drop_mem) void *labels = spec_relabel(stored.labels, &stored.n_labels, request, err);
    if (!labels) return -1;
    stored.labels = labels;
    if (request->dedicate_to[0] || request->open_to_all) stored.tenant = request->dedicate_to;
    put(state, node, stored);
    return 0;
}

void member_set_cordon(struct state *state, const struct node *node, bool cordoned, bool draining) {
    StoredNode stored = *node->stored;
    stored.cordoned = cordoned;
    stored.draining = draining;
    put(state, node, stored);
}

void member_invite(struct state *state, const struct node *node, const char *token_id) {
    const StoredToken *earlier = map_get(&state->token_ids, node->stored->invitation);
    if (earlier) access_revoke(state, earlier);
    StoredNode stored = *node->stored;
    stored.invitation = (char *)token_id;
    put(state, node, stored);
}

static int check_key(const struct state *state, const char *key, struct err *err) {
    if (strlen(key) != NODE_KEY_CHARS || key[strspn(key, "0123456789abcdef")])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a public key is %d lower-case hex digits", NODE_KEY_CHARS);
    scoped(map_drop) struct map names = { 0 };
    member_list_keys(state, &names);
    return map_get(&names, key) ? err_set(err, ERR_ALREADY_EXISTS, 0, "a node has that key; make a new one") : 0;
}

const struct node *member_join(struct state *state, const char *token_id, const char *key, struct err *err) {
    for (size_t i = 0; i < state->nodes.count; i++) {
        const struct node *node = state->node_list[i];
        if (!text_equal(node->stored->invitation, token_id)) continue;
        if (check_key(state, key, err) < 0) return NULL;
        member_invite(state, node, "");
        put(state, node, with_key(node, key));
        announce(state, node, "node.joined");
        return node;
    }
    err_set(err, ERR_PERMISSION_DENIED, 0, "this token is no invitation; `bothy admin node invite` makes one");
    return NULL;
}

void member_begin_rotation(struct state *state, const struct node *node) {
    StoredNode stored = *node->stored;
    stored.rotating = true;
    put(state, node, stored);
}

int member_note_next_key(struct state *state, const struct node *node, const char *key, struct err *err) {
    StoredNode stored = *node->stored;
    if (!stored.rotating || stored.next_key[0]) return 0;
    if (check_key(state, key, err) < 0) return -1;
    stored.next_key = (char *)key;
    put(state, node, stored);
    return 0;
}

void member_note_attached(struct state *state, const struct node *node, const char *key) {
    StoredNode stored = text_equal(key, node->stored->next_key) ? with_key(node, key) : *node->stored;
    stored.address = node->info->address;
    put(state, node, stored);
}

void member_announce(struct state *state, struct node *node) {
    bool is_lost = !node->ready && node->stored->has_joined;
    if (is_lost != node->announced_lost) announce(state, node, is_lost ? "node.lost" : "node.ready");
    node->announced_lost = is_lost;
}

void member_revoke(struct state *state, const struct node *node) {
    if (node->stored->public_key[0]) announce(state, node, "node.revoked");
    member_invite(state, node, "");
    StoredNode stored = with_key(node, "");
    stored.address = "";
    put(state, node, stored);
}

int member_delete(struct state *state, struct node *node, struct err *err) {
    size_t count = node->volumes.count;
    MAP_FOREACH(entry, &node->workspaces) count += !((const struct workspace *)entry->value)->stored->deleting;
    if (count)
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "%s still holds %zu workspaces and volumes; drain it, and see `bothy admin explain %s`",
                       node->name, count, node->name);
    scoped(map_drop) struct map ids = { 0 };
    MAP_FOREACH(entry, &node->workspaces) map_put(&ids, entry->key, node);
    MAP_FOREACH(entry, &node->formers) map_put(&ids, entry->key, node);
    MAP_FOREACH(entry, &state->volume_deletions)
        if (text_equal(((const StoredVolume *)state_get(state, KIND_VOLUME, entry->key))->volume->node, node->name))
            map_put(&ids, entry->key, node);
    MAP_FOREACH(entry, &ids) custody_release(state, entry->key, node);
    member_revoke(state, node);
    state_remove(state, KIND_NODE, node->stored);
    node->announced_lost = false;
    return 0;
}
