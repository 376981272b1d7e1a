#include "scheduler/state/restore.h"

#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/volume.h"

/* Whether something else has taken its name, or its workspace, since. */
static bool is_displaced(const struct state *state, enum kind kind, const void *message, const void *present) {
    if (kind == KIND_NAME && present)
        return ((const StoredName *)present)->environment[0] ||
               !text_equal(((const StoredName *)message)->tenant, ((const StoredName *)present)->tenant);
    if (kind == KIND_WORKSPACE) {
        const Placement *placement = ((const StoredWorkspace *)message)->placement;
        return map_get(&state->names, state_key(placement->tenant, placement->name).text);
    }
    const Bothy__V1__Task *task = kind == KIND_TASK ? ((const StoredTask *)message)->task : NULL;
    if (task) return !task->close_time && map_get(&state->open_tasks, task->workspace_id);
    const Volume *volume = kind == KIND_VOLUME ? ((const StoredVolume *)message)->volume : NULL;
    return volume && volume_find(state, volume->tenant, volume->project, volume->name, &(struct err){ 0 });
}

static bool is_wanted(const struct state *state, enum kind kind, const void *message, const void *present) {
    if (kind == KIND_TOKEN && text_equal(((const StoredToken *)message)->token->id, OPERATOR_NAME)) return false;
    if (is_displaced(state, kind, message, present)) return false;
    if (kind == KIND_WORKSPACE || kind == KIND_VOLUME || kind == KIND_NODE || kind == KIND_IMAGE || kind == KIND_BLOB ||
        kind == KIND_BUILD || kind == KIND_ENVIRONMENT || kind == KIND_RELEASE || kind == KIND_TASK ||
        kind == KIND_COMMENT)
        return !present;
    return !present || !message_equal(message, present);
}

/* The present history keeps its own start, and its seals if it has made any. */
static void restore_seal_key(struct state *state, const StoredCluster *backed_up, bool has_sealed) {
    const StoredCluster *present = state_get(state, KIND_CLUSTER, CLUSTER_KEY);
    if (!present || has_sealed) return;
    StoredCluster cluster = *present;
    cluster.seal_key = backed_up->seal_key;
    if (!message_equal(&cluster, present)) state_put(state, KIND_CLUSTER, &cluster);
}

/* A new history has taken the workspace back from its node, which knows nothing of routes. */
static bool restore_ports(struct state *state, const StoredWorkspace *backed_up, const StoredWorkspace *present) {
    if (!present || present->n_ports || present->deleting || !backed_up->n_ports) return false;
    StoredWorkspace stored = *present;
    stored.n_ports = backed_up->n_ports;
    stored.ports = backed_up->ports;
    state_put(state, KIND_WORKSPACE, &stored);
    return true;
}

static void follow_tenants(struct state *state) {
    MAP_FOREACH(entry, &state->tables[KIND_WORKSPACE]) lifecycle_follow_tenant(state, entry->value);
}

int restore_state(struct state *state, Bothy__Internal__V1__Change *const *records, size_t count,
                  uint64_t *ret_restored, struct err *err) {
    const StoredCluster *cluster = state_get(state, KIND_CLUSTER, CLUSTER_KEY);
    bool is_same_history = false;
    for (size_t i = 0; i < count; i++) {
        scoped(drop_message) void *message =
            state_unpack(records[i]->kind, records[i]->key, slice_of_bytes(records[i]->value), err);
        if (!message) return -1;
        if (records[i]->kind == KIND_CLUSTER && cluster)
            is_same_history = ((const StoredCluster *)message)->create_time_us == cluster->create_time_us;
    }
    bool has_sealed = state->tables[KIND_WORKSPACE].count || state->tables[KIND_VOLUME].count;
    *ret_restored = 0;
    for (size_t i = 0; i < count; i++) {
        enum kind kind = records[i]->kind;
        scoped(drop_message) void *message =
            state_unpack(kind, records[i]->key, slice_of_bytes(records[i]->value), err);
        if (kind == KIND_CLUSTER) restore_seal_key(state, message, has_sealed);
        if (kind == KIND_WORKSPACE && !is_same_history)
            *ret_restored += restore_ports(state, message, state_get(state, kind, records[i]->key));
        if (kind == KIND_CLUSTER || !is_wanted(state, kind, message, state_get(state, kind, records[i]->key))) continue;
        state_put(state, kind, message);
        ++*ret_restored;
    }
    follow_tenants(state);
    return 0;
}
