#include "scheduler/state/place.h"

#include "common/base/mem.h"
#include "common/base/text.h"

static const char *image_digest(const struct node *node, const char *image) {
    return message_pairs_get(MESSAGE_PAIRS(node->info->images), node->info->n_images, image);
}

static double free_share(uint64_t capacity, uint64_t overcommit_permille, uint64_t used) {
    double limit = (double)capacity * (double)overcommit_permille / 1000;
    return limit > 0 ? (limit - (double)used) / limit : -1;
}

/* Negative if it does not fit. */
static double room_after(const struct state *state, const struct node *node, const Bothy__V1__Resources *resources) {
    struct load load = node->workspace_load;
    load_add(&load, resources, +1);
    double cpu = free_share(node->info->cpu_millicores, state->cpu_overcommit_permille,
                            load.cpu_millicores + node->sandbox_load.cpu_millicores);
    double memory = free_share(node->info->memory_bytes, state->memory_overcommit_permille,
                               load.memory_bytes + node->sandbox_load.memory_bytes);
    return cpu < memory ? cpu : memory;
}

/* How far a node gets, in the order of the checks. The furthest explains a refusal. */
enum fit { FIT_AWAY, FIT_NO_IMAGE, FIT_TOO_SMALL, FIT_FULL, FIT_YES };

static enum fit judge_room(const struct state *state, const struct node *node, const Bothy__V1__Resources *resources) {
    if (resources->cpu_millicores > node->info->cpu_millicores || resources->memory_bytes > node->info->memory_bytes)
        return FIT_TOO_SMALL;
    return room_after(state, node, resources) < 0 ? FIT_FULL : FIT_YES;
}

static enum fit judge(const struct state *state, const struct node *node, const Placement *draft) {
    if (!node->ready) return FIT_AWAY;
    return image_digest(node, draft->image) ? judge_room(state, node, draft->resources) : FIT_NO_IMAGE;
}

static void explain(enum fit fit, const struct node *node, const Placement *draft, struct err *err) {
    double cores = draft->resources->cpu_millicores / 1000.0;
    struct short_text memory = text_size(draft->resources->memory_bytes);
    if (fit == FIT_AWAY) {
        err_set(err, ERR_UNAVAILABLE, 0, "no node is ready; try again, or check `bothy status`");
    } else if (fit == FIT_NO_IMAGE) {
        scoped(buf_free) struct buf names = { 0 };
        for (size_t i = 0; i < node->info->n_images; i++)
            buf_printf(&names, "%s%s", i ? ", " : "use one of: ", node->info->images[i]->key);
        err_set(err, ERR_IMAGE_NOT_FOUND, 0, "there is no image \"%.80s\"; %s", draft->image,
                names.len ? buf_cstr(&names) : "the nodes have none, and `bothy up` makes the default one");
    } else if (fit == FIT_TOO_SMALL) {
        err_set(err, ERR_NO_CAPACITY, 0,
                "no node is large enough for %g CPU and %s of memory (%s has %g and %s); ask for less", cores,
                memory.text, node->name, node->info->cpu_millicores / 1000.0, text_size(node->info->memory_bytes).text);
    } else {
        err_set(err, ERR_NO_CAPACITY, 0,
                "no node has %g CPU and %s of memory free; delete a workspace, ask for less, or add a node", cores,
                memory.text);
        err->retry_after_ms = ROOM_RETRY_MS;
    }
}

static void number(const struct state *state, Placement *draft) {
    draft->generation = (uint64_t)state->epoch << 32 | 1;
    draft->revision = 1;
}

struct node *place(const struct state *state, Placement *draft, const struct node *only, struct err *err) {
    struct node *best = NULL;
    enum fit best_fit = FIT_AWAY;
    double best_room = -1;
    MAP_FOREACH(entry, &state->nodes) {
        struct node *node = entry->value;
        enum fit fit = only && node != only ? FIT_AWAY : judge(state, node, draft);
        double room = fit == FIT_YES ? room_after(state, node, draft->resources) : -1;
        if (fit <= best_fit && room <= best_room) continue;
        best = node;
        best_fit = fit;
        best_room = room;
    }
    if (!best || best_fit != FIT_YES) {
        explain(best ? best_fit : FIT_AWAY, best, draft, err);
        return NULL;
    }
    draft->node = best->name;
    draft->image_digest = (char *)image_digest(best, draft->image);
    number(state, draft);
    return best;
}

int place_forks(const struct state *state, Placement *draft, const struct node *node, uint32_t count, struct err *err) {
    struct node with_others = *node;
    load_add(&with_others.workspace_load, draft->resources, (int)count - 1);
    number(state, draft);
    if (judge_room(state, &with_others, draft->resources) == FIT_YES) return 0;
    err_set(
        err, ERR_NO_CAPACITY, 0,
        "forks are made on their origin's node, and %s has no room for %u more of %g CPU and %s of memory; delete a "
        "workspace there, make fewer, or shrink the origin",
        node->name, count, draft->resources->cpu_millicores / 1000.0, text_size(draft->resources->memory_bytes).text);
    err->retry_after_ms = ROOM_RETRY_MS;
    return -1;
}

int place_check_resize(const struct state *state, const struct workspace *workspace, Bothy__V1__Resources *resources,
                       struct err *err) {
    Placement draft = *workspace->stored->placement;
    const Bothy__V1__Resources *old = draft.resources;
    if (resources->cpu_millicores <= old->cpu_millicores && resources->memory_bytes <= old->memory_bytes) return 0;
    struct node without = *workspace->node;
    load_add(&without.workspace_load, old, -1);
    draft.resources = resources;
    enum fit fit = judge_room(state, &without, resources);
    if (fit == FIT_YES) return 0;
    explain(fit, &without, &draft, err);
    return err_wrap(err, "a workspace is resized where it is, on %s", without.name);
}

void place_hold_sandbox(struct state *state, struct node *node, const Placement *placement, uint64_t expiry_ms) {
    place_release_sandbox(node, placement->id);
    struct sandbox *sandbox = mem_new(struct sandbox);
    *sandbox = (struct sandbox){ .state = state,
                                 .account = state_account(state, placement->tenant),
                                 .resources = *placement->resources,
                                 .mounted = placement->n_attachments ? message_clone(placement) : NULL,
                                 .expiry_ms = expiry_ms };
    text_copy(sandbox->tenant, placement->tenant);
    text_copy(sandbox->project, placement->project);
    map_put(&node->sandboxes, placement->id, sandbox);
    load_add(&node->sandbox_load, &sandbox->resources, +1);
    place_count_sandbox(sandbox, +1);
}

void place_count_sandbox(const struct sandbox *sandbox, int sign) {
    if (!sandbox->account) return;
    load_add(&sandbox->account->sandbox_load, &sandbox->resources, sign);
    if (sandbox->mounted) state_index_attachments(&sandbox->state->volume_users, sandbox->mounted, sign);
}

void place_finish_sandbox(struct node *node, const char *id) {
    struct sandbox *sandbox = map_get(&node->sandboxes, id);
    if (!sandbox) return;
    place_count_sandbox(sandbox, -1);
    sandbox->account = NULL;
}

void place_release_sandbox(struct node *node, const char *id) {
    place_finish_sandbox(node, id);
    struct sandbox *sandbox = map_remove(&node->sandboxes, id);
    if (sandbox) load_add(&node->sandbox_load, &sandbox->resources, -1);
    sandbox_free(sandbox);
}

void place_expire_grants(struct state *state, uint64_t now_ms) {
    MAP_FOREACH(node, &state->nodes) {
        MAP_FOREACH(entry, &((struct node *)node->value)->sandboxes) {
            const struct sandbox *sandbox = entry->value;
            if (sandbox->expiry_ms && sandbox->expiry_ms <= now_ms) place_release_sandbox(node->value, entry->key);
        }
    }
}
