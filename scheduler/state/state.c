#include "scheduler/state/state.h"

#include "proto/wire/caller.h"

#include "proto/tree/blob.h"
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

void load_add(struct load *load, const Bothy__V1__Resources *resources, int sign) {
    load->cpu_millicores += (uint64_t)sign * resources->cpu_millicores;
    load->memory_bytes += (uint64_t)sign * resources->memory_bytes;
    load->disk_bytes += (uint64_t)sign * resources->disk_bytes;
    load->count += (uint32_t)sign;
}

struct key state_key(const char *tenant, const char *name) {
    struct key key;
    (void)snprintf(key.text, sizeof key.text, "%s/%s", tenant, name);
    return key;
}

struct short_text state_new_id(const struct state *state, enum kind kind, const char *tenant, int64_t now_us) {
    const uint64_t per_ms = 36 * 36 * 36;
    struct short_text id = { "" };
    for (uint64_t number = (uint64_t)now_us / 1000 * per_ms + state->change_number % per_ms;; number++) {
        for (uint64_t rest = number, at = 12; at-- > 0; rest /= 36)
            id.text[at] = "zyxwvutsrqponmlkjihgfedcba9876543210"[rest % 36];
        if (!state_get(state, kind, state_key(tenant, id.text).text)) return id;
    }
}

static struct key key_of(enum kind kind, const void *message) {
    const StoredToken *stored = message;
    struct key key;
    switch (kind) {
    case KIND_TENANT: text_copy(key.text, ((const Tenant *)message)->name); return key;
    case KIND_WORKSPACE: text_copy(key.text, ((const StoredWorkspace *)message)->placement->id); return key;
    case KIND_VOLUME: text_copy(key.text, ((const StoredVolume *)message)->volume->id); return key;
    case KIND_NAME:
    case KIND_NODE:
    case KIND_IMAGE:
    case KIND_CLUSTER: text_copy(key.text, message_get_string(message, "name")); return key;
    case KIND_TOKEN: return state_key(stored->token->tenant, state_key(stored->token->id, stored->hash).text);
    default: return state_key(message_get_string(message, "tenant"), message_get_string(message, "name"));
    }
}

static const StoredNode blank_node = BOTHY__INTERNAL__V1__STORED_NODE__INIT;

struct node *state_node(struct state *state, const char *name) {
    struct node *node = map_get(&state->nodes, name);
    if (node) return node;
    node = mem_new(struct node);
    text_copy(node->name, name);
    node->stored = &blank_node;
    node->index = state->nodes.count;
    state->node_list = mem_resize(state->node_list, node->index + 1, sizeof *state->node_list);
    state->node_list[node->index] = node;
    map_put(&state->nodes, name, node);
    return node;
}

struct account *state_account(struct state *state, const char *tenant) {
    struct account *account = map_get(&state->accounts, tenant);
    if (!account) map_put(&state->accounts, tenant, account = mem_new(struct account));
    return account;
}

static Bothy__V1__Resources held_by(const struct workspace *workspace) {
    Bothy__V1__Resources held = *workspace->stored->placement->resources;
    const Bothy__V1__Resources *before = workspace->before ? workspace->before->resources : &held;
    held.cpu_millicores = MAX(held.cpu_millicores, before->cpu_millicores);
    held.memory_bytes = MAX(held.memory_bytes, before->memory_bytes);
    held.disk_bytes = MAX(held.disk_bytes, before->disk_bytes);
    return held;
}

/* The functions below enter a message in the indexes and sums (sign +1), or take it out (-1). */

static void set_entry(struct map *index, const char *key, const void *value, int sign) {
    sign > 0 ? map_put(index, key, (void *)value) : map_remove(index, key);
}

bool state_attachments_are_whole(Attachment *const *attachments, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!attachments[i]->mount || !attachments[i]->volume || strchr(attachments[i]->volume->id, '/')) return false;
    return count <= MOUNTS_MAX;
}

void state_index_attachments(struct map *volume_users, const Placement *placement, int sign) {
    for (size_t i = 0; i < placement->n_attachments; i++)
        set_entry(volume_users, state_key(placement->attachments[i]->volume->id, placement->id).text,
                  placement->attachments[i], sign);
}

static void index_formers(struct state *state, const char *id, const Custody *custody, int sign) {
    for (size_t i = 0; custody && i < custody->n_formers; i++) {
        struct node *node = state_node(state, custody->formers[i]->node);
        set_entry(&node->formers, id, custody->formers[i], sign);
        node->errand_number = state->change_number;
    }
}

static void index_spread(struct state *state, const Placement *placement, const struct node *node, int sign) {
    if (!placement->scheduling || !placement->scheduling->spread[0]) return;
    struct key key = state_key(state_spread_key(placement).text, node->name);
    struct spread *spread = map_get(&state->spreads, key.text);
    if (!spread) map_put(&state->spreads, key.text, spread = mem_copy(&(struct spread){ node }, sizeof *spread));
    if (!(spread->count += (size_t)sign)) free(map_remove(&state->spreads, key.text));
}

struct key state_spread_key(const Placement *placement) {
    return state_key(placement->tenant, state_key(placement->project, placement->scheduling->spread).text);
}

static void index_workspace(struct state *state, const StoredWorkspace *stored, int sign) {
    const Placement *placement = stored->placement;
    struct workspace *workspace = state_workspace(state, placement->id);
    workspace->node = state_node(state, placement->node);
    index_formers(state, placement->id, stored->custody, sign);
    if (stored->custody && stored->custody->vacated) return;
    set_entry(&workspace->node->workspaces, placement->id, workspace, sign);
    Bothy__V1__Resources held = held_by(workspace);
    load_add(&workspace->node->workspace_load, &held, sign);
    if (stored->deleting) return;
    if (placement->build[0])
        set_entry(&state->job_workspaces,
                  state_key(placement->release[0] ? placement->release : placement->build, placement->id).text,
                  workspace, sign);
    if (placement->leaving) workspace->node->leaving_count += (size_t)sign;
    index_spread(state, placement, workspace->node, sign);
    set_entry(&state->names, state_key(placement->tenant, placement->name).text, workspace, sign);
    load_add(&state_account(state, placement->tenant)->workspace_load, &held, sign);
    if (workspace->before) state_index_attachments(&state->volume_users, workspace->before, sign);
    state_index_attachments(&state->volume_users, placement, sign);
}

static void index_volume(struct state *state, const StoredVolume *stored, int sign) {
    const Volume *volume = stored->volume;
    index_formers(state, volume->id, stored->custody, sign);
    if (stored->custody && stored->custody->vacated) return;
    if (stored->deleting) {
        struct volume_deletion deletion = { .change_number = state->change_number };
        free(sign > 0 ? map_put(&state->volume_deletions, volume->id, mem_copy(&deletion, sizeof deletion))
                      : map_remove(&state->volume_deletions, volume->id));
        return;
    }
    set_entry(&state->volume_names, state_key(volume->tenant, state_key(volume->project, volume->name).text).text,
              stored, sign);
    struct account *account = state_account(state, volume->tenant);
    account->volume_bytes += (uint64_t)sign * volume->size_bytes;
    account->counts[KIND_VOLUME] += (size_t)sign;
    if (volume->cache || !volume->node[0]) return;
    struct node *node = state_node(state, volume->node);
    set_entry(&node->volumes, volume->id, stored, sign);
    if (stored->made || !stored->generation) return;
    set_entry(&node->arriving, volume->id, stored, sign);
    node->errand_number = state->change_number;
}

static void index_node(struct state *state, const StoredNode *stored, int sign) {
    struct node *node = state_node(state, stored->name);
    node->stored = sign > 0 ? stored : &blank_node;
    node->errand_number = state->change_number;
    if (stored->tenant[0]) state_account(state, stored->tenant)->dedicated_count += (size_t)sign;
}

static void index_image(struct state *state, const StoredImage *image, int sign) {
    const StoredImage *other = map_get(&state->image_aliases, image->alias);
    if (sign > 0 ? image->alias[0] && (!other || other->commit->time_us <= image->commit->time_us) : other == image)
        set_entry(&state->image_aliases, image->alias, image, sign);
}

void state_set_revising(struct state *state, struct workspace *workspace, bool revising) {
    index_workspace(state, workspace->stored, -1);
    message_free(workspace->before);
    workspace->before = revising ? message_clone(workspace->stored->placement) : NULL;
    index_workspace(state, workspace->stored, +1);
}

static void index_message(struct state *state, enum kind kind, const void *message, int sign) {
    if (kind == KIND_WORKSPACE) return index_workspace(state, message, sign);
    if (kind == KIND_VOLUME) return index_volume(state, message, sign);
    if (kind == KIND_NODE) return index_node(state, message, sign);
    if (kind == KIND_IMAGE) return index_image(state, message, sign);
    if (kind == KIND_CLUSTER) return;
    if (kind == KIND_TENANT) {
        const Tenant *tenant = message;
        if (tenant->external_id[0]) set_entry(&state->external_ids, tenant->external_id, tenant, sign);
        return;
    }
    if (kind == KIND_NAME) {
        const StoredName *name = message;
        set_entry(&state->tenant_routes, state_key(name->tenant, name->name).text, name, sign);
        set_entry(&state->workspace_routes, state_key(name->workspace_id, name->name).text, name, sign);
    }
    const StoredBlob *blob = message;
    const StoredBuild *build = message;
    if (kind == KIND_BLOB) state_account(state, blob->tenant)->blob_bytes += (uint64_t)sign * blob->size_bytes;
    if (kind == KIND_BUILD && !build->build->end_time)
        set_entry(&state->open_builds, state_key(build->tenant, build->name).text, build, sign);
    const Bothy__V1__Task *task = kind == KIND_TASK ? ((const StoredTask *)message)->task : NULL;
    if (task && !task->close_time) set_entry(&state->open_tasks, task->workspace_id, message, sign);
    const Token *token = kind == KIND_TOKEN ? ((const StoredToken *)message)->token : NULL;
    if (token) set_entry(&state->token_ids, token->id, message, sign);
    if (token && token->parent_id[0])
        set_entry(&state->children, state_key(token->parent_id, token->id).text, message, sign);
    const char *lasting = token ? ((const StoredToken *)message)->lasting : "";
    if (lasting[0])
        set_entry(&state->lasting_tokens, state_project_key(token->workspace_id, token->parent_id, lasting).text,
                  message, sign);
    state_account(state, token ? token->tenant : message_get_string(message, "tenant"))->counts[kind] += (size_t)sign;
}

static void note_change(struct state *state, enum kind kind, const char *key) {
    map_put(&state->changes[kind], key, state);
    state->change_number++;
}

static void hold_workspace(struct state *state, StoredWorkspace *stored) {
    struct workspace *workspace = state_workspace(state, stored->placement->id);
    if (!workspace)
        map_put(&state->tables[KIND_WORKSPACE], stored->placement->id, workspace = mem_new(struct workspace));
    const StoredWorkspace *old = workspace->stored;
    if (old && (old->deleting != stored->deleting || old->placement->revision != stored->placement->revision))
        workspace->ordered = false;
    workspace->stored = stored;
    workspace->change_number = state->change_number;
}

const void *state_put(struct state *state, enum kind kind, const void *message) {
    struct key key = key_of(kind, message);
    void *copy = message_clone(message), *old = (void *)state_get(state, kind, key.text);
    note_change(state, kind, key.text);
    if (old) index_message(state, kind, old, -1);
    kind == KIND_WORKSPACE ? hold_workspace(state, copy) : (void)map_put(&state->tables[kind], key.text, copy);
    index_message(state, kind, copy, +1);
    message_free(old);
    return copy;
}

const void *state_get(const struct state *state, enum kind kind, const char *key) {
    const void *value = map_get(&state->tables[kind], key);
    return value && kind == KIND_WORKSPACE ? ((const struct workspace *)value)->stored : value;
}

static void workspace_free(void *value) {
    struct workspace *workspace = value;
    message_free(workspace->stored);
    message_free(workspace->status);
    message_free(workspace->before);
    free(workspace);
}

void state_remove(struct state *state, enum kind kind, const void *message) {
    struct key key = key_of(kind, message);
    note_change(state, kind, key.text);
    index_message(state, kind, message, -1);
    (kind == KIND_WORKSPACE ? workspace_free : message_free)(map_remove(&state->tables[kind], key.text));
}

static bool is_whole(enum kind kind, const void *message) {
    static const char *const needed[KIND_COUNT] = {
        [KIND_TOKEN] = "token",     [KIND_BOUND] = "bound",     [KIND_WORKSPACE] = "placement",
        [KIND_VOLUME] = "volume",   [KIND_IMAGE] = "commit",    [KIND_WEBHOOK] = "webhook",
        [KIND_BUILD] = "build",     [KIND_TRIGGER] = "trigger", [KIND_ENVIRONMENT] = "environment",
        [KIND_RELEASE] = "release", [KIND_TASK] = "task",       [KIND_COMMENT] = "comment",
    };
    if (kind == KIND_BLOB) return ((const StoredBlob *)message)->id.len == BLOB_ID_BYTES;
    const Bothy__V1__Task *task = kind == KIND_TASK ? ((const StoredTask *)message)->task : NULL;
    if (task && (!task->budget || !task->budget->time || !task->create_time)) return false;
    if (kind == KIND_BUILD && !((const StoredBuild *)message)->plan) return false;
    const void *part = needed[kind] ? message_get_message(message, needed[kind]) : message;
    const Placement *placement = kind == KIND_WORKSPACE ? part : NULL;
    return part && (!placement || (placement->resources &&
                                   state_attachments_are_whole(placement->attachments, placement->n_attachments)));
}

void *state_unpack(enum kind kind, const char *key, struct slice packed, struct err *err) {
    static const ProtobufCMessageDescriptor *const descriptors[KIND_COUNT] = {
        [KIND_TENANT] = &bothy__v1__tenant__descriptor,
        [KIND_PROJECT] = &bothy__v1__project__descriptor,
        [KIND_PRINCIPAL] = &bothy__v1__principal__descriptor,
        [KIND_TOKEN] = &bothy__internal__v1__stored_token__descriptor,
        [KIND_WORKSPACE] = &bothy__internal__v1__stored_workspace__descriptor,
        [KIND_VOLUME] = &bothy__internal__v1__stored_volume__descriptor,
        [KIND_NAME] = &bothy__internal__v1__stored_name__descriptor,
        [KIND_BOUND] = &bothy__internal__v1__stored_bound__descriptor,
        [KIND_SECRET] = &bothy__internal__v1__stored_secret__descriptor,
        [KIND_NODE] = &bothy__internal__v1__stored_node__descriptor,
        [KIND_IMAGE] = &bothy__internal__v1__stored_image__descriptor,
        [KIND_WEBHOOK] = &bothy__internal__v1__stored_webhook__descriptor,
        [KIND_CLUSTER] = &bothy__internal__v1__stored_cluster__descriptor,
        [KIND_BLOB] = &bothy__internal__v1__stored_blob__descriptor,
        [KIND_MANIFEST] = &bothy__internal__v1__stored_manifest__descriptor,
        [KIND_TAG] = &bothy__internal__v1__stored_tag__descriptor,
        [KIND_BUILD] = &bothy__internal__v1__stored_build__descriptor,
        [KIND_OUTCOME] = &bothy__internal__v1__stored_outcome__descriptor,
        [KIND_TRIGGER] = &bothy__internal__v1__stored_trigger__descriptor,
        [KIND_ENVIRONMENT] = &bothy__internal__v1__stored_environment__descriptor,
        [KIND_RELEASE] = &bothy__internal__v1__stored_release__descriptor,
        [KIND_TASK] = &bothy__internal__v1__stored_task__descriptor,
        [KIND_COMMENT] = &bothy__internal__v1__stored_comment__descriptor,
    };
    scoped(drop_message) void *message = kind < KIND_COUNT ? message_unpack(descriptors[kind], packed, err) : NULL;
    if (message && is_whole(kind, message) && text_equal(key_of(kind, message).text, key)) return take_ptr(&message);
    err_set(err, ERR_DATA_LOSS, 0, "the record %.200s is damaged", key);
    return NULL;
}

struct short_text state_event_id(const struct state *state) {
    struct short_text id;
    (void)snprintf(id.text, sizeof id.text, "%08" PRIx32 "%012" PRIx64, state->epoch, state->change_number);
    return id;
}

void state_emit(struct state *state, Event event) {
    state->change_number++;
    struct short_text id = state_event_id(state);
    event.id = id.text;
    map_put(&state->events, id.text, message_clone(&event));
}

struct workspace *state_find_workspace(const struct state *state, const CallHeader *caller, const char *name_or_id,
                                       struct err *err) {
    struct workspace *candidates[] = { state_workspace(state, name_or_id),
                                       map_get(&state->names, state_key(caller->tenant, name_or_id).text) };
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (!candidates[i] || candidates[i]->stored->deleting) continue;
        const Placement *placement = candidates[i]->stored->placement;
        if (caller_reaches(caller, placement->tenant, placement->project, placement->id)) return candidates[i];
    }
    if (name_or_id[0])
        err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "there is no workspace \"%.80s\"; `bothy ls` lists yours", name_or_id);
    else
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`workspace` is empty; give a workspace's name or id");
    return NULL;
}

const Tenant *state_find_tenant(const struct state *state, const char *name, struct err *err) {
    const Tenant *tenant = state_get(state, KIND_TENANT, name);
    if (tenant && tenant->state != TENANT_STATE(DELETED)) return tenant;
    err_set(err, ERR_TENANT_NOT_FOUND, 0, "there is no tenant \"%.80s\"; `bothy admin tenant ls` lists them", name);
    return NULL;
}

void sandbox_free(void *sandbox) {
    if (sandbox) message_free(((struct sandbox *)sandbox)->mounted);
    free(sandbox);
}

static void node_free(void *value) {
    struct node *node = value;
    message_free(node->info);
    struct map *indexes[] = { &node->workspaces, &node->volumes, &node->formers,
                              &node->arriving,   &node->told,    &node->images_given };
    for (size_t i = 0; i < COUNT_OF(indexes); i++) map_clear(indexes[i], NULL);
    map_clear(&node->volume_statuses, message_free);
    map_clear(&node->sandboxes, sandbox_free);
    free(node);
}

void state_free(struct state *state) {
    message_free(take_ptr(&state->holds));
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        map_clear(&state->tables[kind], kind == KIND_WORKSPACE ? workspace_free : message_free);
        map_clear(&state->changes[kind], NULL);
    }
    map_clear(&state->nodes, node_free);
    free(take_ptr(&state->node_list));
    map_clear(&state->spreads, free);
    map_clear(&state->wanted, free);
    map_clear(&state->task_totals, message_free);
    map_clear(&state->accounts, free);
    map_clear(&state->events, message_free);
    map_clear(&state->volume_deletions, free);
    struct map *indexes[] = { &state->names,         &state->external_ids,   &state->token_ids,
                              &state->children,      &state->lasting_tokens, &state->volume_names,
                              &state->volume_users,  &state->tenant_routes,  &state->workspace_routes,
                              &state->image_aliases, &state->open_builds,    &state->job_workspaces,
                              &state->open_tasks };
    for (size_t i = 0; i < COUNT_OF(indexes); i++) map_clear(indexes[i], NULL);
}
