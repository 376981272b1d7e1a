/* What a workspace's ward is told of it; and its disk leaving the node, and coming back. */
#include "nodelet/workspace/workspace.h"

#include "common/base/clock.h"
#include "common/base/log.h"

/* For a start, and for a new fork, which can only wait for its node until it is stored. Many are deleted sooner. */
#define UNHURRIED_MS 5000

static struct ward *ward_of(const struct workspace *workspace) {
    return workspace->life.sandbox ? NULL : snapshots_ward(workspace->set->snapshots, workspace->id);
}

struct terms keeping_terms(const Placement *placement) {
    struct terms terms = { placement->generation, placement->resources->disk_bytes };
    scoped(drop_mem) char *hostname = placement_hostname(placement);
    text_copy(terms.image.digest, placement->image_digest);
    text_copy(terms.image.tenant, placement->tenant);
    text_copy(terms.image.project, placement->project);
    text_copy(terms.hostname, hostname);
    return terms;
}

void keeping_begin(struct workspace *workspace) {
    snapshots_follow(workspace->set->snapshots, workspace->placement);
    struct ward *ward = ward_of(workspace);
    struct terms terms = keeping_terms(workspace->placement);
    ward_set_terms(ward, &terms);
    ward_begin(ward);
    if (workspace->placement->origin && !ward_receipt(ward)->commit) ward_touch_soon(ward, UNHURRIED_MS);
}

static bool lacks_image(const struct workspace *workspace) {
    return !images_get(workspace->set->images, workspace->placement->image_digest, &(struct err){ 0 });
}

static bool can_write(const struct workspace *workspace) {
    struct lifecycle life = workspace->life;
    if (life.container == LIFE_NO_CONTAINER) return false;
    return life.container != LIFE_CONTAINER_BOOTED || !container_is_frozen(workspace->container) ||
           (workspace->keeping.is_in_use && !container_is_still(workspace->container));
}

static void tell_ward(struct workspace *workspace, struct ward *ward) {
    struct keeping *keeping = &workspace->keeping;
    struct lifecycle life = workspace->life;
    bool is_stopped =
        life.container == LIFE_NO_CONTAINER && (life.mode == MODE_STOPPED || life.goal == GOAL_STOP) && !life.stopping;
    uint8_t note[NOTE_BYTES];
    rest_pack_for_store(workspace, note);
    if (snapshots_set_note(workspace->set->snapshots, workspace->id, slice_of(note, sizeof note))) ward_touch(ward);
    ward_set_in_use(ward, keeping->is_in_use = can_write(workspace));
    /* A start matters too: the store would otherwise have it come back stopped. */
    if (is_stopped ? !ward_is_stored(ward) && (!keeping->was_stopped || life.busy == ACTION_NOTE)
                   : keeping->was_stopped && life.mode == MODE_AWAKE)
        ward_touch_soon(ward, is_stopped ? WARD_SOON_MS : UNHURRIED_MS);
    keeping->was_stopped = is_stopped;
    if (life.container != LIFE_NO_CONTAINER || (keeping->was_absent && !ward_is_absent(ward)))
        keeping->used_ms = (int64_t)clock_monotonic_ms();
    keeping->was_absent = ward_is_absent(ward);
}

void keeping_follow(struct workspace *workspace) {
    struct lifecycle *life = &workspace->life;
    struct ward *ward = ward_of(workspace);
    if (ward && life->goal == GOAL_DELETE) ward_end(ward);
    if (ward && life->busy == ACTION_FETCH && life->goal == GOAL_STOP) ward_call_off(ward);
    if (!workspace->placement || life->goal == GOAL_DELETE ||
        (!life->sandbox && (!ward || life->disk != LIFE_DISK_RECORDED)))
        return;
    if (ward) tell_ward(workspace, ward);
    bool may_start = life->container == LIFE_NO_CONTAINER && (life->mode == MODE_AWAKE || life->looked_at);
    life->absent = may_start && (lacks_image(workspace) ||
                                 (ward && (ward_is_absent(ward) || ward_check(ward, &(struct err){ 0 }) < 0)));
    life->unused = life->unused && life->container == LIFE_NO_CONTAINER;
}

static void on_image_fetched(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    struct err unusable;
    if (workspace->set->closed) return;
    if (!err && !images_get(workspace->set->images, workspace->placement->image_digest, &unusable)) err = &unusable;
    workspace_action_done(workspace, err);
}

void keeping_fetch(struct workspace *workspace) {
    struct terms terms = keeping_terms(workspace->placement);
    if (lacks_image(workspace))
        keeper_fetch_image(workspace->set->keeper, &terms.image, true, on_image_fetched, workspace);
    else
        snapshots_fetch_disk(workspace->set->snapshots, workspace->id, workspace_action_done, workspace);
}

static void on_evicted(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (err && err->reason != ERR_ABORTED)
        log_warn("%s stays on this node's disk for now: %s", workspace->id, err->text);
    if (!err) log_info("%s has left this node's disk", workspace->id);
    workspace_action_done(workspace, NULL);
}

void keeping_evict(struct workspace *workspace) {
    snapshots_evict_disk(workspace->set->snapshots, workspace->id, on_evicted, workspace);
}

void keeping_look_for_unused(void *ctx) {
    struct workspaces *set = ctx;
    int64_t before_ms = (int64_t)clock_monotonic_ms() - (int64_t)set->evict_after_ms;
    scoped(map_drop) struct map images = { 0 };
    MAP_FOREACH(entry, &set->by_id) {
        struct workspace *workspace = entry->value;
        const struct ward *ward = ward_of(workspace);
        if (workspace->placement) map_put(&images, workspace->placement->image_digest, set);
        if (!ward || !workspace->keeping.was_stopped || !ward_is_stored(ward) || ward_is_absent(ward) ||
            !LIST_EMPTY(&workspace->holds) || (workspace->keeping.used_ms ?: workspace->rest.active_ms) > before_ms)
            continue;
        workspace->life.unused = true;
        workspace_advance(workspace);
    }
    keeper_sweep_images(set->keeper, set->images, &images, set->evict_after_ms);
}

void keeping_on_changed(void *ctx, const char *id) {
    struct workspaces *set = ctx;
    struct workspace *workspace = map_get(&set->by_id, id);
    if (!workspace || set->closed) return;
    if (set->changed) set->changed(set->changed_ctx, id, false);
    task_schedule(&workspace->keeping.look_again);
}

void keeping_report(struct workspace *workspace, PlacementStatus *status) {
    const Placement *placement = workspace->placement;
    const struct ward *ward = ward_of(workspace);
    status->generation = placement ? placement->generation : 0;
    if (!ward || !placement) return;
    struct storage_report *report = &workspace->keeping.report;
    *report = (struct storage_report){ 0 };
    status->storage = ward_report(ward, report);
    for (size_t i = 0; i < placement->n_attachments; i++) {
        const struct ward *volume = volumes_ward(workspace->set->volumes, placement->attachments[i]->volume->id);
        if (volume && !placement->attachments[i]->mount->read_only) ward_report(volume, report);
    }
    status->commit = ward_receipt(ward)->commit;
    status->handed_over = workspace->keeping.move == MOVE_FINISHED && ward_is_stored(ward);
}
