#include "scheduler/state/volume.h"

#include "common/crypto.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/errand.h"
#include "scheduler/state/spec.h"

const StoredVolume *volume_find(const struct state *state, const char *tenant, const char *project,
                                const char *name_or_id, struct err *err) {
    const StoredVolume *stored = state_get(state, KIND_VOLUME, name_or_id);
    if (stored && !stored->deleting && text_equal(stored->volume->tenant, tenant) &&
        (!project || text_equal(stored->volume->project, project)))
        return stored;
    project = project ?: "default";
    if ((stored = map_get(&state->volume_names, state_key(tenant, state_key(project, name_or_id).text).text)))
        return stored;
    if (name_or_id[0])
        err_set(err, ERR_VOLUME_NOT_FOUND, 0,
                "the project %.80s has no volume \"%.80s\"; `bothy volume ls` lists yours", project, name_or_id);
    else
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`volume` is empty; give a volume's name or id");
    return NULL;
}

int volume_complete(Volume *draft, struct err *err) {
    draft->size_bytes = draft->size_bytes ?: VOLUME_SIZE_DEFAULT_BYTES;
    if (name_check(draft->cache ? "a cache's name" : "a volume's name", draft->name, err) < 0 ||
        name_check("a project's name", draft->project, err) < 0 ||
        name_check_labels(MESSAGE_PAIRS(draft->labels), draft->n_labels, err) < 0)
        return -1;
    return spec_check_disk("a volume", draft->size_bytes, err);
}

const char *volume_difference(const Volume *draft, const Volume *existing) {
    if (!draft->cache != !existing->cache) return "kind";
    if (draft->size_bytes && draft->size_bytes != existing->size_bytes) return "size";
    if (!spec_has_all(MESSAGE_PAIRS(existing->labels), existing->n_labels, MESSAGE_PAIRS(draft->labels),
                      draft->n_labels))
        return "set of labels";
    return NULL;
}

void volume_announce(struct state *state, const Volume *volume, const char *type) {
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = (char *)type;
    event.tenant = volume->tenant;
    event.project = volume->project;
    event.volume = volume->name;
    state_emit(state, event);
}

static const StoredVolume *put(struct state *state, Volume volume, bool made) {
    const StoredVolume *known = state_get(state, KIND_VOLUME, volume.id);
    StoredVolume stored = known ? *known : (StoredVolume)BOTHY__INTERNAL__V1__STORED_VOLUME__INIT;
    stored.volume = &volume;
    stored.made = made;
    return state_put(state, KIND_VOLUME, &stored);
}

const StoredVolume *volume_create(struct state *state, const Volume *draft) {
    volume_announce(state, draft, "volume.created");
    return put(state, *draft, false);
}

void volume_settle_on(struct state *state, const StoredVolume *stored, const char *node) {
    Volume volume = *stored->volume;
    if (text_equal(volume.node, node)) return;
    volume.node = (char *)node;
    put(state, volume, false);
}

int volume_check_unused(const struct state *state, const Volume *volume, struct err *err) {
    const struct map_entry *user = map_next(&state->volume_users, state_key(volume->id, "").text, NULL);
    if (!user) return 0;
    const struct workspace *workspace = state_user_workspace(state, user->key);
    if (!workspace)
        return err_set(err, ERR_VOLUME_IN_USE, 0, "a sandbox has the volume %s; wait for it to end", volume->name);
    return err_set(err, ERR_VOLUME_IN_USE, 0, "the workspace %s has the volume %s; detach it there first",
                   workspace->stored->placement->name, volume->name);
}

void volume_delete(struct state *state, const StoredVolume *stored) {
    volume_announce(state, stored->volume, "volume.deleted");
    if (!stored->volume->node[0]) return state_remove(state, KIND_VOLUME, stored);
    StoredVolume doomed = *stored;
    doomed.deleting = true;
    state_put(state, KIND_VOLUME, &doomed);
}

int volume_adopt(struct state *state, const struct node *node, const Volume *listed, uint64_t generation,
                 struct err *err) {
    const StoredVolume *known = state_get(state, KIND_VOLUME, listed->id);
    if (known && known->generation >= generation) return 0;
    Volume volume = *listed;
    if (strlen(volume.id) > ID_CHARS) return err_set(err, ERR_MALFORMED, 0, "a volume's id is too long");
    if (name_check("a volume's id", volume.id, err) < 0 || name_check("a tenant's name", volume.tenant, err) < 0 ||
        volume_complete(&volume, err) < 0)
        return -1;
    struct err free_name;
    if (known) volume = *known->volume;
    if (!known && volume_find(state, volume.tenant, volume.project, volume.name, &free_name)) volume.name = volume.id;
    volume.node = (char *)node->name;
    StoredVolume adopted = known ? *known : (StoredVolume)BOTHY__INTERNAL__V1__STORED_VOLUME__INIT;
    adopted.volume = &volume;
    adopted.generation = generation;
    const StoredVolume *stored = state_put(state, KIND_VOLUME, &adopted);
    const Tenant *tenant = state_get(state, KIND_TENANT, stored->volume->tenant);
    if (!stored->deleting && tenant && tenant->state == TENANT_STATE(DELETED)) volume_delete(state, stored);
    return 0;
}

/* Of a volume that is recorded on another node, or on none. */
static int report_stranger(struct state *state, const struct node *node, const StoredVolume *stored,
                           const VolumeStatus *status, struct err *err) {
    if (stored->volume->cache || !status->volume || status->volume->cache) return 0;
    if (!text_equal(status->volume->tenant, stored->volume->tenant))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "%s reports the volume %s, which is not its own", node->name,
                       status->id);
    stored->volume->node[0] ? custody_add_former(state, status->id, node, status->generation)
                            : volume_settle_on(state, stored, node->name);
    return 0;
}

int volume_report(struct state *state, struct node *node, const VolumeStatus *status, struct err *err) {
    const Volume *listed = status->volume;
    if (listed && !text_equal(listed->id, status->id))
        return err_set(err, ERR_MALFORMED, 0, "%s lists one volume as another", node->name);
    message_free(map_remove(&node->volume_statuses, status->id));
    if (map_get(&node->formers, status->id)) {
        if (!listed) errands_forget(node, status->id);
        if (!listed) custody_release(state, status->id, node);
        return 0;
    }
    if (listed && !listed->cache && volume_adopt(state, node, listed, status->generation, err) < 0) return -1;
    const StoredVolume *stored = state_get(state, KIND_VOLUME, status->id);
    if (!stored) return listed != NULL;
    if (!text_equal(stored->volume->node, node->name) && report_stranger(state, node, stored, status, err) < 0)
        return -1;
    stored = state_get(state, KIND_VOLUME, status->id);
    if (!text_equal(stored->volume->node, node->name)) return 0;
    if (stored->deleting) {
        if (!listed) custody_release(state, status->id, node);
        return 0;
    }
    if (!listed || status->generation != stored->generation) return 0;
    map_put(&node->volume_statuses, status->id, message_clone(status));
    errands_forget(node, status->id);
    if (!stored->made) put(state, *stored->volume, true);
    custody_catch_up(state, status->id, status->commit);
    stored = state_get(state, KIND_VOLUME, status->id);
    stored->volume->used_bytes = status->used_bytes; /* Not worth a write of its own. */
    return 0;
}

void volume_take_orders(struct state *state, volume_order_fn *order, void *ctx) {
    MAP_FOREACH(entry, &state->volume_deletions) {
        struct volume_deletion *deletion = entry->value;
        if (deletion->change_number > state->saved_number) continue;
        const StoredVolume *stored = state_get(state, KIND_VOLUME, entry->key);
        const Volume *volume = stored->volume;
        MAP_FOREACH(each, &state->nodes) {
            const struct node *node = each->value;
            if (!node->ready) continue;
            if (!volume->cache) {
                if (!text_equal(node->name, volume->node) || deletion->ordered_in == node->attach_count) continue;
                deletion->ordered_in = node->attach_count;
            }
            order(ctx, node, volume->id);
        }
        /* A node that is away will report its copy, and be told then. */
        if (volume->cache) state_remove(state, KIND_VOLUME, stored);
    }
}
