#include "scheduler/state/custody.h"

#include "bothy/internal/v1/snapshot.pb-c.h"
#include "common/base/clock.h"
#include "proto/tree/chunk.h"
#include "scheduler/state/errand.h"
#include "scheduler/state/fence.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/volume.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A workspace's that no commit has yet. Past this, the node that has one keeps it and tries again. */
#define RECOVERED_MAX 16

typedef Bothy__Internal__V1__TreeServiceCommitRequest CommitRequest;
typedef Bothy__Internal__V1__Recovered Recovered;

bool custody_find(const struct state *state, const char *id, struct subject *ret_subject) {
    struct workspace *workspace = state_workspace(state, id);
    const StoredVolume *volume = workspace ? NULL : state_get(state, KIND_VOLUME, id);
    const Custody *custody = workspace ? workspace->stored->custody : volume ? volume->custody : NULL;
    if (workspace) {
        const Placement *placement = workspace->stored->placement;
        *ret_subject = (struct subject){ placement->id,
                                         placement->tenant,
                                         workspace->node,
                                         placement->generation,
                                         .deleting = workspace->stored->deleting,
                                         .workspace = workspace };
    } else if (volume && !volume->volume->cache) {
        *ret_subject = (struct subject){
            volume->volume->id, volume->volume->tenant,       map_get(&state->nodes, volume->volume->node),
            volume->generation, .deleting = volume->deleting, .volume = volume
        };
    } else {
        return false;
    }
    ret_subject->custody = custody ? *custody : (Custody)BOTHY__INTERNAL__V1__CUSTODY__INIT;
    return true;
}

/* `placement` replaces a workspace's, unless it is NULL. */
static void put(struct state *state, const struct subject *subject, Placement *placement) {
    Custody custody = subject->custody;
    if (subject->workspace) {
        StoredWorkspace stored = *subject->workspace->stored;
        stored.custody = &custody;
        stored.placement = placement ?: stored.placement;
        state_put(state, KIND_WORKSPACE, &stored);
    } else {
        StoredVolume stored = *subject->volume;
        stored.custody = &custody;
        state_put(state, KIND_VOLUME, &stored);
    }
}

/* ---- Looking ---- */

static int look_at_image(const struct state *state, const struct node *node, const char *digest, struct sight *sight) {
    const StoredImage *image = state_get(state, KIND_IMAGE, digest);
    sight->look.commit = image ? image->commit : NULL;
    sight->owner = IMAGES_OWNER;
    sight->may_write = !image && errands_asked_for_image(node, digest);
    return 0;
}

int custody_look(const struct state *state, const struct node *node, const Subject *asked, struct sight *ret_sight,
                 struct err *err) {
    *ret_sight = (struct sight){ BOTHY__INTERNAL__V1__TREE_SERVICE_LOOK_RESPONSE__INIT };
    if (!asked) return err_set(err, ERR_MALFORMED, 0, "the request names no subject");
    if (asked->kind == SUBJECT_KIND(IMAGE)) return look_at_image(state, node, asked->id, ret_sight);
    struct subject subject;
    const Former *former = map_get(&node->formers, asked->id);
    bool found = custody_find(state, asked->id, &subject);
    bool is_current = found && fence_admits(&subject, node, asked->generation);
    if (!found || (!is_current && (!former || former->generation != asked->generation)))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "%s was not placed on %s", asked->id, node->name);
    if (subject.deleting) return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "%s has been deleted", asked->id);
    ret_sight->owner = subject.tenant;
    ret_sight->look.commit = is_current ? subject.custody.commit : former->commit;
    ret_sight->look.replaced = !is_current;
    if (is_current) ret_sight->look.borrowed_head = subject.custody.borrowed_head;
    ret_sight->may_write = is_current || !former->recovered;
    return 0;
}

/* ---- Committing ---- */

static void commit_current(struct state *state, struct subject subject, const CommitRequest *request) {
    subject.custody.commit = request->commit;
    subject.custody.borrowed_head = (ProtobufCBinaryData){ 0 };
    if (!subject.workspace) return put(state, &subject, NULL);
    Placement placement = *subject.workspace->stored->placement;
    while (placement.n_recovered && placement.recovered[0]->revision <= request->revision) {
        placement.recovered++;
        placement.n_recovered--;
    }
    put(state, &subject, &placement);
}

/* "recovered-n1-20260301T120005", within a name's bounds. */
static struct key recovered_name(const char *stem, const struct node *node, int64_t time_us) {
    struct key name;
    char moment[16];
    (void)strftime(moment, sizeof moment, "%Y%m%dT%H%M%S",
                   gmtime_r(&(time_t){ time_us / US_PER_S }, &(struct tm){ 0 }));
    (void)snprintf(name.text, sizeof name.text, "%.20s%srecovered-%.15s-%s", stem, stem[0] ? "-" : "", node->name,
                   moment);
    return name;
}

static void recover_disk(struct state *state, const struct subject *subject, const struct node *node,
                         const CommitRequest *request, const char *id) {
    Placement placement = *subject->workspace->stored->placement;
    Google__Protobuf__Timestamp time = timestamp_from_us(request->commit->time_us);
    struct key name = recovered_name("", node, request->commit->time_us);
    Bothy__V1__Snapshot snapshot = BOTHY__V1__SNAPSHOT__INIT;
    snapshot.id = (char *)id;
    snapshot.name = name.text;
    snapshot.workspace_id = placement.id;
    snapshot.create_time = &time;
    snapshot.size_bytes = request->size_bytes;
    snapshot.keep = true;
    Bothy__Internal__V1__SnapshotRecord record = BOTHY__INTERNAL__V1__SNAPSHOT_RECORD__INIT;
    record.snapshot = &snapshot;
    record.tree = request->tree;
    Recovered recovered = BOTHY__INTERNAL__V1__RECOVERED__INIT, *list[RECOVERED_MAX];
    recovered.record = &record;
    recovered.revision = ++placement.revision;
    for (size_t i = 0; i < placement.n_recovered; i++) list[i] = placement.recovered[i];
    list[placement.n_recovered++] = &recovered;
    placement.recovered = list;
    scoped(drop_mem) char *message =
        mem_printf("what it wrote on %s after it was last stored is in its snapshot %s", node->name, name.text);
    Event event = lifecycle_event(&placement, "workspace.recovered");
    event.message = message;
    state_emit(state, event);
    put(state, subject, &placement);
}

/* A volume has no snapshots, so the copy becomes a volume of its own, beyond the tenant's quota if need be. */
static void recover_volume(struct state *state, const struct subject *subject, const struct node *node,
                           const CommitRequest *request, const char *id) {
    Volume volume = *subject->volume->volume;
    struct key name = recovered_name(volume.name, node, request->commit->time_us);
    volume.id = (char *)id;
    volume.name =
        volume_find(state, volume.tenant, volume.project, name.text, &(struct err){ 0 }) ? volume.id : name.text;
    Custody custody = BOTHY__INTERNAL__V1__CUSTODY__INIT;
    custody.commit = request->commit;
    StoredVolume stored = BOTHY__INTERNAL__V1__STORED_VOLUME__INIT;
    stored.volume = &volume;
    stored.custody = &custody;
    stored.generation = (uint64_t)state->epoch << 32 | 1;
    volume_announce(state, &volume, "volume.recovered");
    state_put(state, KIND_VOLUME, &stored);
    put(state, subject, NULL);
}

static int commit_former(struct state *state, struct subject subject, const struct node *node,
                         const CommitRequest *request, const char *spare_id, struct err *err) {
    if (subject.workspace && subject.workspace->stored->placement->n_recovered >= RECOVERED_MAX)
        return err_set(err, ERR_UNAVAILABLE, 0, "%d recovered disks wait for its node already", RECOVERED_MAX);
    scoped(drop_message) Custody *custody = message_clone(&subject.custody);
    for (size_t i = 0; i < custody->n_formers; i++)
        if (text_equal(custody->formers[i]->node, node->name)) custody->formers[i]->recovered = true;
    subject.custody = *custody;
    (subject.workspace ? recover_disk : recover_volume)(state, &subject, node, request, spare_id);
    return 0;
}

static void commit_image(struct state *state, const struct node *node, const CommitRequest *request) {
    StoredImage image = BOTHY__INTERNAL__V1__STORED_IMAGE__INIT;
    image.name = request->subject->id;
    image.commit = request->commit;
    for (size_t i = 0; i < node->info->n_images; i++)
        if (text_equal(node->info->images[i]->value, image.name)) image.alias = node->info->images[i]->key;
    state_put(state, KIND_IMAGE, &image);
}

int custody_commit(struct state *state, const struct node *node, const CommitRequest *request, const char *spare_id,
                   struct err *err) {
    struct sight sight;
    struct chunk chunk;
    const Commit *commit = request->commit;
    if (custody_look(state, node, request->subject, &sight, err) < 0) return -1;
    if (!commit || commit->generation != request->subject->generation || commit->time_us < 0 ||
        commit->time_us / US_PER_S > CLOCK_SECONDS_MAX || !chunk_parse(slice_of_bytes(commit->head), &chunk) ||
        !chunk_parse(slice_of_bytes(request->tree), &chunk))
        return err_set(err, ERR_MALFORMED, 0, "the commit is not whole");
    const Commit *last = sight.look.commit;
    if (last && message_equal(last, commit)) return 0;
    struct subject subject;
    if (request->subject->kind == SUBJECT_KIND(IMAGE) || !custody_find(state, request->subject->id, &subject)) {
        if (sight.may_write) commit_image(state, node, request);
        return sight.may_write || last ? 0 : err_set(err, ERR_PERMISSION_DENIED, 0, "nobody asked for that image");
    }
    if (sight.look.replaced != (bool)request->replaced)
        return err_set(err, ERR_WORKSPACE_MOVING, 0, "it has been restarted on another node; try again");
    if (sight.look.replaced) return sight.may_write ? commit_former(state, subject, node, request, spare_id, err) : 0;
    if (commit->number != (last ? last->number : 0) + 1)
        return err_set(err, ERR_ABORTED, 0, "another commit came first; try again");
    commit_current(state, subject, request);
    return 0;
}

void custody_catch_up(struct state *state, const char *id, const Commit *commit) {
    struct subject subject;
    struct chunk head;
    if (!commit || !custody_find(state, id, &subject) || !chunk_parse(slice_of_bytes(commit->head), &head) ||
        (subject.custody.commit && subject.custody.commit->number >= commit->number))
        return;
    subject.custody.commit = (Commit *)commit;
    put(state, &subject, NULL);
}

/* ---- Formers ---- */

Custody custody_with_former(const Custody *custody, Former *former) {
    Custody grown = *custody;
    grown.formers = mem_alloc(custody->n_formers + 1, sizeof *grown.formers);
    for (size_t i = 0; i < custody->n_formers; i++) grown.formers[i] = custody->formers[i];
    if (former) grown.formers[grown.n_formers++] = former;
    return grown;
}

void custody_add_former(struct state *state, const char *id, const struct node *node, uint64_t generation) {
    struct subject subject;
    if (!custody_find(state, id, &subject)) return;
    Former former = BOTHY__INTERNAL__V1__FORMER__INIT;
    former.node = (char *)node->name;
    former.generation = generation;
    subject.custody = custody_with_former(&subject.custody, &former);
    put(state, &subject, NULL);
    free(subject.custody.formers);
}

void custody_release(struct state *state, const char *id, const struct node *node) {
    struct subject subject;
    if (!custody_find(state, id, &subject)) return;
    Custody *custody = &subject.custody;
    scoped(drop_mem) Former **kept = mem_alloc(custody->n_formers + 1, sizeof *kept);
    size_t count = 0;
    for (size_t i = 0; i < custody->n_formers; i++)
        if (!text_equal(custody->formers[i]->node, node->name)) kept[count++] = custody->formers[i];
    custody->formers = kept;
    custody->n_formers = count;
    custody->vacated |= subject.deleting && node == subject.node;
    if (!custody->vacated || count)
        put(state, &subject, NULL);
    else if (subject.workspace)
        state_remove(state, KIND_WORKSPACE, subject.workspace->stored);
    else
        state_remove(state, KIND_VOLUME, subject.volume);
}
