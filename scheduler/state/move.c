#include "scheduler/state/move.h"

#include "bothy/v1/types.pb-c.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/volume.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Workspaces and volumes of one node that must stay together. */
struct group {
    struct node *node;
    struct map ids; /* As a demand's `moving`. */
    const Placement **placements;
    struct demand demand;
    bool has_sandbox;
};

static void group_free(struct group *group) {
    map_clear(&group->ids, NULL);
    free(group->placements);
}

static bool is_missing(const struct subject *subject) {
    if (subject->workspace)
        return !subject->workspace->status && subject->workspace->stored->acknowledged &&
               !subject->workspace->stored->arriving;
    return subject->volume->made && !map_get(&subject->node->volume_statuses, subject->id);
}

static void add_volume_users(const struct state *state, const char *id, struct map *due) {
    struct key prefix = state_key(id, "");
    MAP_FOREACH_PREFIX(user, &state->volume_users, prefix.text) map_put(due, user->key + strlen(prefix.text), due);
}

static void add_workspace(struct group *group, const Placement *placement, struct map *due) {
    group->placements = mem_resize(group->placements, group->demand.count + 1, sizeof *group->placements);
    group->placements[group->demand.count++] = placement;
    for (size_t i = 0; i < placement->n_attachments; i++)
        if (!placement->attachments[i]->volume->cache) map_put(due, placement->attachments[i]->volume->id, due);
}

/* `group` starts zeroed, and must not be moved. */
static void gather(const struct state *state, struct node *node, const char *first_id, struct group *group) {
    scoped(map_drop) struct map due = { 0 };
    group->node = node;
    map_put(&due, first_id, &due);
    for (const struct map_entry *next; (next = map_last(&due));) {
        scoped(drop_mem) char *id = mem_strdup(next->key);
        struct subject subject;
        map_remove(&due, id);
        group->has_sandbox |= map_get(&node->sandboxes, id) != NULL;
        if (map_get(&group->ids, id) || !custody_find(state, id, &subject) || subject.deleting || subject.node != node)
            continue;
        map_put(&group->ids, id, node);
        group->demand.tenant = subject.tenant;
        subject.workspace ? add_workspace(group, subject.workspace->stored->placement, &due)
                          : add_volume_users(state, id, &due);
    }
    group->demand.placements = group->placements;
    group->demand.moving = &group->ids;
}

/* ---- Carrying a move out ---- */

struct move {
    const struct node *from, *to;
    int64_t end_time_us;
    bool is_orderly; /* Its workspaces have ended, and their bills with them. */
    char *reason;
};

static uint64_t next_generation(const struct state *state, uint64_t generation) {
    return (uint64_t)state->epoch << 32 | ((uint32_t)generation + 1);
}

static Custody custody_after(const struct subject *subject, const struct move *move, Former *former) {
    bothy__internal__v1__former__init(former);
    former->node = (char *)move->from->name;
    former->generation = subject->generation;
    former->end_time_us = move->is_orderly && subject->workspace ? 0 : move->end_time_us;
    former->commit = subject->custody.commit;
    return custody_with_former(&subject->custody, move->from == move->to ? NULL : former);
}

static void move_volume(struct state *state, const struct subject *subject, const struct move *move) {
    Former former;
    Custody custody = custody_after(subject, move, &former);
    StoredVolume stored = *subject->volume;
    Volume volume = *stored.volume;
    volume.node = (char *)move->to->name;
    stored.volume = &volume;
    stored.custody = &custody;
    stored.made = false;
    stored.generation = next_generation(state, stored.generation);
    volume_announce(state, &volume, "volume.moved");
    state_put(state, KIND_VOLUME, &stored);
    free(custody.formers);
}

static void move_workspace(struct state *state, const struct subject *subject, const struct move *move) {
    struct workspace *workspace = subject->workspace;
    if (workspace->before) state_set_revising(state, workspace, false);
    message_free(take_ptr(&workspace->status));
    Former former;
    Custody custody = custody_after(subject, move, &former);
    StoredWorkspace stored = *workspace->stored;
    scoped(drop_message) Placement *own = message_clone(stored.placement);
    for (size_t i = 0; i < own->n_attachments; i++) {
        const StoredVolume *volume = state_get(state, KIND_VOLUME, own->attachments[i]->volume->id);
        if (volume) own->attachments[i]->generation = volume->generation;
    }
    Placement placement = *own;
    placement.node = (char *)move->to->name;
    placement.generation = next_generation(state, placement.generation);
    placement.revision++;
    placement.leaving = false;
    stored.placement = &placement;
    stored.custody = &custody;
    stored.arriving = true;
    scoped(drop_mem) char *message = mem_printf("from %s to %s", move->from->name, move->to->name);
    Event event = lifecycle_event(&placement, "workspace.moved");
    event.reason = move->reason;
    event.message = message;
    if (stored.acknowledged) state_emit(state, event);
    state_put(state, KIND_WORKSPACE, &stored);
    free(custody.formers);
}

/* Volumes first, since their users' placements repeat their generations. */
static void carry_out(struct state *state, const struct group *group, struct move move) {
    struct subject subject;
    MAP_FOREACH(entry, &group->ids)
        if (custody_find(state, entry->key, &subject) && subject.volume) move_volume(state, &subject, &move);
    MAP_FOREACH(entry, &group->ids)
        if (custody_find(state, entry->key, &subject) && subject.workspace) move_workspace(state, &subject, &move);
}

/* ---- A node that is lost ---- */

static uint64_t lost_at_ms(const struct state *state, const struct node *node) {
    if (node->stored->has_joined && !node->stored->public_key[0]) return 0;
    bool is_expected = node->restarting || (state->is_cold && !node->attach_count);
    return node->since_ms + MAX(state->node_loss_delay_ms, is_expected ? MOVE_PATIENCE_MS : 0);
}

static int check_restartable(const struct state *state, const struct group *group, struct err *err) {
    for (size_t i = 0; i < group->demand.count; i++) {
        const Placement *placement = group->placements[i];
        const Custody *custody = state_workspace(state, placement->id)->stored->custody;
        if (lifecycle_waits_for_node(placement))
            return err_set(err, ERR_UNAVAILABLE, 0, "%s is set to wait for its node", placement->name);
        if (placement->origin && (!custody || !custody->commit))
            return err_set(err, ERR_UNAVAILABLE, 0, "the fork %s was not stored yet, so it waits for its node",
                           placement->name);
    }
    return 0;
}

/* A target must have been ready for as long as a node may be away. Otherwise, when the scheduler is the one that was
 * cut off, the first node to return would get all the others' workspaces. */
static struct node *plan_restart(const struct state *state, struct group *group, struct moment now, struct err *err) {
    uint64_t due_ms = group->node->since_ms ? lost_at_ms(state, group->node) : now.monotonic_ms + 1;
    if (check_restartable(state, group, err) < 0) return NULL;
    if (now.monotonic_ms < due_ms) {
        err_set(err, ERR_UNAVAILABLE, 0, "its node has %" PRIu64 " s more to return",
                (due_ms - now.monotonic_ms + 999) / 1000);
        return NULL;
    }
    if (due_ms) group->demand.ready_by_ms = now.monotonic_ms - MIN(state->node_loss_delay_ms, now.monotonic_ms - 1);
    return place_demand(state, &group->demand, err);
}

static void restart(struct state *state, struct group *group, struct moment now) {
    struct node *target = plan_restart(state, group, now, &(struct err){ 0 });
    if (target) carry_out(state, group, (struct move){ group->node, target, now.wall_us, false, "NODE_LOST" });
}

/* ---- A node that has come back without its disks ---- */

static void refill(struct state *state, struct group *group, struct moment now) {
    struct subject subject;
    bool is_stored = false;
    MAP_FOREACH(entry, &group->ids) {
        if (!custody_find(state, entry->key, &subject) || !is_missing(&subject)) return;
        is_stored |= subject.custody.commit != NULL;
    }
    if (!is_stored || check_restartable(state, group, &(struct err){ 0 }) < 0) return;
    carry_out(state, group, (struct move){ group->node, group->node, now.wall_us, false, "DISK_LOST" });
}

/* ---- A node that is draining ---- */

static void set_leaving(struct state *state, const struct group *group, bool leaving) {
    MAP_FOREACH(entry, &group->ids) {
        struct workspace *workspace = state_workspace(state, entry->key);
        if (workspace) lifecycle_set_leaving(state, workspace, leaving);
    }
}

static int check_handed_over(const struct state *state, const struct group *group, struct err *err) {
    MAP_FOREACH(entry, &group->ids) {
        const struct workspace *workspace = state_workspace(state, entry->key);
        const VolumeStatus *volume = map_get(&group->node->volume_statuses, entry->key);
        if (workspace ? workspace->stored->placement->leaving && lifecycle_is_settled(workspace) &&
                            workspace->status->handed_over
                      : volume && volume->handed_over)
            continue;
        const Bothy__V1__Storage *storage = volume                           ? volume->storage
                                            : workspace && workspace->status ? workspace->status->storage
                                                                             : NULL;
        if (storage && storage->error[0])
            return err_set(err, ERR_UNAVAILABLE, 0, "cannot store it: %s", storage->error);
        if (workspace && !workspace->stored->placement->leaving)
            return err_set(err, ERR_UNAVAILABLE, 0, "it waits for its turn");
        return err_set(err, ERR_UNAVAILABLE, 0, "it is being stored");
    }
    return 0;
}

static struct node *plan_drain(const struct state *state, const struct group *group, struct err *err) {
    if (!group->has_sandbox) return place_demand(state, &group->demand, err);
    err_set(err, ERR_UNAVAILABLE, 0, "a sandbox is using the volume");
    return NULL;
}

/* One that cannot be stored goes on running, and takes no other's turn. */
static size_t count_leaving(const struct node *node) {
    size_t count = 0;
    MAP_FOREACH(entry, &node->workspaces) {
        const struct workspace *workspace = entry->value;
        const Bothy__V1__Storage *storage = workspace->status ? workspace->status->storage : NULL;
        count +=
            workspace->stored->placement->leaving && !workspace->stored->deleting && !(storage && storage->error[0]);
    }
    return count;
}

static void drain(struct state *state, struct group *group, size_t *leaving_count, struct moment now) {
    bool has_begun = false, is_made = true;
    for (size_t i = 0; i < group->demand.count; i++) {
        const struct workspace *workspace = state_workspace(state, group->placements[i]->id);
        has_begun |= group->placements[i]->leaving;
        is_made &= workspace->stored->acknowledged && lifecycle_is_settled(workspace);
    }
    if (group->demand.count && !has_begun && (!is_made || *leaving_count >= MOVES_PER_NODE_MAX)) return;
    struct err err;
    struct node *target = plan_drain(state, group, &err);
    if (target && check_handed_over(state, group, &err) == 0)
        return carry_out(state, group, (struct move){ group->node, target, now.wall_us, true, "DRAINED" });
    if (target && !has_begun) *leaving_count += group->demand.count;
    set_leaving(state, group, target);
}

/* ---- Going through the nodes ---- */

static void list_ids(const struct node *node, struct map *ids) {
    MAP_FOREACH(entry, &node->workspaces) map_put(ids, entry->key, ids);
    MAP_FOREACH(entry, &node->volumes) map_put(ids, entry->key, ids);
}

/* Takes the next group out of `ids`. */
static bool next_group(const struct state *state, struct node *node, struct map *ids, struct group *group) {
    group_free(group);
    for (const struct map_entry *entry; (entry = map_last(ids));) {
        scoped(drop_mem) char *id = mem_strdup(entry->key);
        *group = (struct group){ 0 };
        gather(state, node, id, group);
        map_remove(ids, id);
        MAP_FOREACH(member, &group->ids) map_remove(ids, member->key);
        if (group->ids.count) return true;
    }
    *group = (struct group){ 0 };
    return false;
}

void moves_advance(struct state *state, struct node *node, struct moment now) {
    bool is_lost = !node->ready && node->since_ms && now.monotonic_ms >= lost_at_ms(state, node);
    /* After a restore from a backup, another node may be about to say that it has what this one lacks. */
    bool refills = node->ready && node->has_gaps && node->since_ms &&
                   now.monotonic_ms >= node->since_ms + state->node_loss_delay_ms;
    if (!is_lost && !(node->ready && (refills || node->stored->draining || node->leaving_count))) return;
    scoped(map_drop) struct map ids = { 0 };
    size_t leaving_count = count_leaving(node);
    list_ids(node, &ids);
    for (struct group group = { 0 }; next_group(state, node, &ids, &group);) {
        if (is_lost)
            restart(state, &group, now);
        else if (refills)
            refill(state, &group, now);
        else if (node->stored->draining)
            drain(state, &group, &leaving_count, now);
        else
            set_leaving(state, &group, false);
    }
    if (refills) node->has_gaps = false;
}

void moves_tick(struct state *state, struct moment now) {
    for (size_t i = 0; i < state->nodes.count; i++) {
        struct node *node = state->node_list[i];
        if (!node->since_ms) node->since_ms = now.monotonic_ms;
        moves_advance(state, node, now);
    }
}

bool moves_try_another(struct state *state, struct workspace *workspace) {
    scoped(group_free) struct group group = { 0 };
    const StoredWorkspace *stored = workspace->stored;
    if (stored->placement->origin && (!stored->custody || !stored->custody->commit)) return false;
    gather(state, workspace->node, stored->placement->id, &group);
    /* A volume may have been written there. The count of placements bounds how long nodes can pass it round. */
    bool may_move = group.ids.count == 1 && (stored->acknowledged || (uint32_t)stored->placement->generation < 4);
    struct node *target = may_move ? place_demand(state, &group.demand, &(struct err){ 0 }) : NULL;
    if (target) carry_out(state, &group, (struct move){ workspace->node, target, 0, true, "REFUSED" });
    return target;
}

static void explain_group(const struct state *state, struct group *group, struct moment now, delay_fn *found,
                          void *ctx) {
    struct err err = { ERR_UNAVAILABLE, "it is about to move" };
    bool is_drain = group->node->ready;
    bool has_target = is_drain ? plan_drain(state, group, &err) : plan_restart(state, group, now, &err);
    if (has_target && is_drain) (void)check_handed_over(state, group, &err);
    struct subject subject;
    MAP_FOREACH(entry, &group->ids) {
        if (!custody_find(state, entry->key, &subject)) continue;
        const Placement *placement = subject.workspace ? subject.workspace->stored->placement : NULL;
        found(ctx, &(struct delay){ subject.tenant, placement ? placement->name : subject.volume->volume->name,
                                    placement ? placement->resources : NULL, group->node, is_drain, err.text,
                                    has_target ? NULL : &group->demand });
    }
}

void moves_explain(const struct state *state, struct moment now, delay_fn *found, void *ctx) {
    MAP_FOREACH(entry, &state->nodes) {
        struct node *node = entry->value;
        scoped(map_drop) struct map ids = { 0 };
        if (!node->ready || node->stored->draining) list_ids(node, &ids);
        for (struct group group = { 0 }; next_group(state, node, &ids, &group);)
            explain_group(state, &group, now, found, ctx);
    }
}
