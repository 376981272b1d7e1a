#include "scheduler/state/place.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "scheduler/state/image.h"
#include "scheduler/state/spec.h"

#define IMAGE_BONUS 0.25
#define IMAGES_GIVEN_MAX 1024

static const char *named_digest(const struct node *node, const char *image) {
    return message_pairs_get(MESSAGE_PAIRS(node->info->images), node->info->n_images, image);
}

bool place_has_digest(const Bothy__Internal__V1__NodeInfo *info, const char *digest) {
    for (size_t i = 0; i < info->n_image_digests; i++)
        if (text_equal(info->image_digests[i], digest)) return true;
    return false;
}

static bool has_image(const struct node *node, const Placement *placement) {
    if (placement->image_digest[0]) return place_has_digest(node->info, placement->image_digest);
    return named_digest(node, placement->image);
}

static const StoredImage *stored_image(const struct state *state, const Placement *placement) {
    return placement->image_digest[0] ? state_get(state, KIND_IMAGE, placement->image_digest)
                                      : map_get(&state->image_aliases, placement->image);
}

/* A project's image is always in the store. A cluster's that lies beneath it may not be. */
static bool can_get_image(const struct state *state, const struct node *node, const Placement *placement) {
    if (has_image(node, placement) || stored_image(state, placement)) return true;
    scoped(drop_message) Manifest *manifest =
        image_own_manifest(state, placement->tenant, placement->project, placement->image_digest);
    return manifest && (!manifest->base_digest[0] || place_has_digest(node->info, manifest->base_digest) ||
                        state_get(state, KIND_IMAGE, manifest->base_digest));
}

static bool is_near_image(const struct node *node, const Placement *placement) {
    return has_image(node, placement) || map_get(&node->images_given, placement->image_digest);
}

static double free_share(uint64_t capacity, uint64_t overcommit_permille, uint64_t used) {
    double limit = (double)capacity * (double)overcommit_permille / 1000;
    return limit > 0 ? (limit - (double)used) / limit : -1;
}

/* Negative if it does not fit. */
static double room_after(const struct state *state, const struct node *node, const struct load *added) {
    const struct load *own = &node->workspace_load, *passing = &node->sandbox_load;
    if (node->info->containers_max && own->count + passing->count + added->count > node->info->containers_max)
        return -1;
    double cpu = free_share(node->info->cpu_millicores, state->cpu_overcommit_permille,
                            own->cpu_millicores + passing->cpu_millicores + added->cpu_millicores);
    double memory = free_share(node->info->memory_bytes, state->memory_overcommit_permille,
                               own->memory_bytes + passing->memory_bytes + added->memory_bytes);
    return cpu < memory ? cpu : memory;
}

/* How far a node gets, in the order of the checks. The furthest explains a refusal. */
enum fit {
    FIT_ELSEWHERE,
    FIT_AWAY,
    FIT_DEDICATED,
    FIT_NO_LABEL,
    FIT_NO_IMAGE,
    FIT_TOO_SMALL,
    FIT_REFUSES,
    FIT_CORDONED,
    FIT_STALE_COPY,
    FIT_JUST_READY,
    FIT_FULL,
    FIT_RESERVED,
    FIT_YES
};

/* A demand, with what is the same for every node worked out. */
struct search {
    const struct state *state;
    const struct demand *demand;
    struct load load;
    bool has_own_nodes;
};

static struct search search_for(const struct state *state, const struct demand *demand) {
    const struct account *account = map_get(&state->accounts, demand->tenant);
    struct search search = { state, demand, .has_own_nodes = account && account->dedicated_count };
    for (size_t i = 0; i < demand->count; i++) load_add(&search.load, demand->placements[i]->resources, +1);
    return search;
}

static bool is_too_small(const struct node *node, const Bothy__V1__Resources *resources) {
    return resources->cpu_millicores > node->info->cpu_millicores || resources->memory_bytes > node->info->memory_bytes;
}

static enum fit judge_one(const struct state *state, const struct node *node, const Placement *placement) {
    const Scheduling *wish = placement->scheduling;
    if (wish && !spec_has_all(MESSAGE_PAIRS(node->stored->labels), node->stored->n_labels,
                              MESSAGE_PAIRS(wish->node_labels), wish->n_node_labels))
        return FIT_NO_LABEL;
    if (!can_get_image(state, node, placement)) return FIT_NO_IMAGE;
    return is_too_small(node, placement->resources) ? FIT_TOO_SMALL : FIT_YES;
}

static enum fit judge(const struct search *search, const struct node *node) {
    const struct demand *demand = search->demand;
    if (demand->only && node != demand->only) return FIT_ELSEWHERE;
    if (!node->ready) return FIT_AWAY;
    if (node->stored->tenant[0] ? !text_equal(node->stored->tenant, demand->tenant) : search->has_own_nodes)
        return FIT_DEDICATED;
    for (size_t i = 0; i < demand->count; i++) {
        enum fit fit = judge_one(search->state, node, demand->placements[i]);
        if (fit != FIT_YES) return fit;
    }
    if (node->info->refusal[0]) return FIT_REFUSES;
    if (node->stored->cordoned && !demand->only) return FIT_CORDONED;
    if (demand->moving)
        MAP_FOREACH(entry, demand->moving)
            if (map_get(&node->formers, entry->key) || entry->value == node) return FIT_STALE_COPY;
    if (demand->ready_by_ms && (!node->since_ms || node->since_ms > demand->ready_by_ms)) return FIT_JUST_READY;
    if (room_after(search->state, node, &search->load) < 0) return FIT_FULL;
    return node == search->state->reserved && !demand->moving ? FIT_RESERVED : FIT_YES;
}

const char *place_explain(const struct state *state, const struct demand *demand, const struct node *node) {
    static const char *const words[] = {
        [FIT_ELSEWHERE] = "its volume is on another node",
        [FIT_AWAY] = "not ready",
        [FIT_DEDICATED] = "not dedicated to its tenant",
        [FIT_NO_LABEL] = "lacks a label",
        [FIT_NO_IMAGE] = "lacks the image, which is not in the store",
        [FIT_TOO_SMALL] = "too small",
        [FIT_CORDONED] = "cordoned",
        [FIT_STALE_COPY] = "still has a copy of it",
        [FIT_JUST_READY] = "has only just attached",
        [FIT_FULL] = "full",
        [FIT_RESERVED] = "kept free for an earlier request",
        [FIT_YES] = "",
    };
    struct search search = search_for(state, demand);
    enum fit fit = judge(&search, node);
    return fit == FIT_REFUSES ? node->info->refusal : words[fit];
}

static void explain_image(const struct node *node, const Placement *placement, struct err *err) {
    scoped(buf_free) struct buf names = { 0 };
    for (size_t i = 0; i < node->info->n_images; i++)
        buf_printf(&names, "%s%s", i ? ", " : "use one of: ", node->info->images[i]->key);
    if (names.len) buf_printf(&names, "; or pull or build it with `bothy image`");
    if (placement->image_digest[0] && !text_equal(placement->image_digest, placement->image))
        err_set(err, ERR_IMAGE_NOT_FOUND, 0, "no other node has its image, and the store does not either");
    else
        err_set(err, ERR_IMAGE_NOT_FOUND, 0, "there is no image \"%.80s\"; %s", placement->image,
                names.len ? buf_cstr(&names) : "the nodes have none, and `bothy up` makes the default one");
}

static void explain(enum fit fit, const struct node *node, const struct search *search, struct err *err) {
    double cores = (double)search->load.cpu_millicores / 1000;
    struct short_text memory = text_size(search->load.memory_bytes);
    if (fit <= FIT_AWAY || !node)
        err_set(err, ERR_UNAVAILABLE, 0, "no node is ready; try again, or check `bothy status`");
    else if (fit == FIT_DEDICATED)
        err_set(err, ERR_UNAVAILABLE, 0, "no node that the tenant may use is ready; try again, or ask the operator");
    else if (fit == FIT_NO_LABEL)
        err_set(err, ERR_NO_CAPACITY, 0, "no ready node has all of the `node_labels`; ask for others");
    else if (fit == FIT_NO_IMAGE)
        explain_image(node, search->demand->placements[0], err);
    else if (fit == FIT_TOO_SMALL)
        err_set(err, ERR_NO_CAPACITY, 0,
                "no node is large enough for %g CPU and %s of memory (%s has %g and %s); ask for less", cores,
                memory.text, node->name, node->info->cpu_millicores / 1000.0, text_size(node->info->memory_bytes).text);
    else if (fit == FIT_REFUSES)
        err_set(err, ERR_NO_CAPACITY, 0, "%s", node->info->refusal);
    else if (fit < FIT_FULL)
        err_set(err, ERR_NO_CAPACITY, 0, "no node takes it now (%s: %s); try again, or ask the operator", node->name,
                place_explain(search->state, search->demand, node));
    else
        err_set(err, ERR_NO_CAPACITY, 0,
                "no node has %g CPU and %s of memory free; delete a workspace, ask for less, or add a node", cores,
                memory.text);
    if (fit > FIT_REFUSES) err->retry_after_ms = ROOM_RETRY_MS;
}

/* By each node's index. NULL if it has no spread. */
static size_t *count_spread(const struct state *state, const struct demand *demand) {
    const Placement *first = demand->count ? demand->placements[0] : NULL;
    if (!first || !first->scheduling || !first->scheduling->spread[0]) return NULL;
    size_t *counts = mem_alloc(state->nodes.count + 1, sizeof *counts);
    struct key prefix = state_key(state_spread_key(first).text, "");
    MAP_FOREACH_PREFIX(entry, &state->spreads, prefix.text) {
        const struct spread *spread = entry->value;
        counts[spread->node->index] = spread->count;
    }
    return counts;
}

struct node *place_demand(const struct state *state, const struct demand *demand, struct err *err) {
    struct search search = search_for(state, demand);
    scoped(drop_mem) size_t *spread = count_spread(state, demand);
    struct node *best = NULL;
    enum fit best_fit = FIT_ELSEWHERE;
    double best_score = 0;
    for (size_t i = 0; i < state->nodes.count; i++) {
        struct node *node = state->node_list[i];
        /* Room is under 1 and the bonuses under 2, so a spread outweighs the preferred node, and that the rest. */
        double score = !node->ready ? 0
                                    : room_after(state, node, &search.load) + (node == demand->preferred ? 2 : 0) -
                                          (spread ? 4 * (double)spread[i] : 0);
        if (best_fit == FIT_YES && score + IMAGE_BONUS <= best_score) continue;
        enum fit fit = judge(&search, node);
        if (fit == FIT_YES && (!demand->count || is_near_image(node, demand->placements[0]))) score += IMAGE_BONUS;
        if (fit < best_fit || (best && fit == best_fit && score <= best_score)) continue;
        best = node;
        best_fit = fit;
        best_score = score;
    }
    if (best_fit == FIT_YES) return best;
    explain(best_fit, best, &search, err);
    return NULL;
}

const struct node *place_find_reservable(const struct state *state, const struct demand *demand) {
    struct search search = search_for(state, demand);
    const struct node *best = NULL;
    for (size_t i = 0; i < state->nodes.count; i++) {
        const struct node *node = state->node_list[i];
        struct node emptied = *node;
        emptied.sandbox_load = (struct load){ 0 };
        if (judge(&search, node) == FIT_FULL && room_after(state, &emptied, &search.load) >= 0 &&
            (!best || room_after(state, node, &search.load) > room_after(state, best, &search.load)))
            best = node;
    }
    return best;
}

static void number(const struct state *state, Placement *draft) {
    draft->generation = (uint64_t)state->epoch << 32 | 1;
    draft->revision = 1;
}

struct node *place(const struct state *state, Placement *draft, const struct node *only, const struct node *preferred,
                   struct err *err) {
    struct demand demand = { (const Placement *[]){ draft }, 1, draft->tenant, only, preferred };
    struct node *node = place_demand(state, &demand, err);
    if (!node) return NULL;
    draft->node = node->name;
    if (node->images_given.count >= IMAGES_GIVEN_MAX) map_drop(&node->images_given);
    if (draft->image_digest[0])
        map_put(&node->images_given, draft->image_digest, node);
    else
        draft->image_digest = (char *)named_digest(node, draft->image) ?: stored_image(state, draft)->name;
    number(state, draft);
    return node;
}

int place_forks(const struct state *state, Placement *draft, const struct node *node, uint32_t count, struct err *err) {
    struct load load = { 0 };
    load_add(&load, draft->resources, (int)count);
    number(state, draft);
    if (room_after(state, node, &load) >= 0) return 0;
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
    const Bothy__V1__Resources *old = workspace->stored->placement->resources;
    if (resources->cpu_millicores <= old->cpu_millicores && resources->memory_bytes <= old->memory_bytes) return 0;
    struct node without = *workspace->node;
    struct search search = { state };
    load_add(&without.workspace_load, old, -1);
    load_add(&search.load, resources, +1);
    if (!is_too_small(&without, resources) && room_after(state, &without, &search.load) >= 0) return 0;
    explain(is_too_small(&without, resources) ? FIT_TOO_SMALL : FIT_FULL, &without, &search, err);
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
