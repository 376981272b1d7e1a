/* The scheduler's decisions at scale, with no network and no store: each workspace is checked, placed, admitted, packed
 * for saving, ordered, reported as running, and packed again. */
#include "common/base/clock.h"
#include "scheduler/saving/step.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/member.h"
#include "scheduler/state/move.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"
#include "tools/bench/measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define NODE_COUNT 1000
#define TENANT_COUNT 1000
#define WORKSPACE_COUNT 100000
#define TARGET_US 100

static struct state state = {
    .epoch = 1, .cpu_overcommit_permille = 64000, .memory_overcommit_permille = 4000, .node_loss_delay_ms = 15000
};
static struct err err;

static void require(bool holds) {
    if (holds) return;
    (void)fprintf(stderr, "bothy-bench-placement: %s\n", err.text);
    exit(2);
}

static struct short_text name_of(const char *stem, unsigned number) {
    struct short_text name;
    (void)snprintf(name.text, sizeof name.text, "%s%08x", stem, number * 2654435761U);
    return name;
}

static void save(void) {
    scoped(buf_free) struct buf packed = { 0 };
    Transaction *step = step_new(&state, 1);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        MAP_FOREACH(entry, &state.changes[kind]) step_add(step, &state, kind, entry->key);
        map_clear(&state.changes[kind], NULL);
    }
    MAP_FOREACH(entry, &state.events) step_add_event(step, entry->value);
    map_clear(&state.events, NULL);
    message_pack(step, &packed);
    step_free(step);
    state.saved_number = state.change_number;
}

static void add_node(unsigned number) {
    Bothy__Internal__V1__NodeInfo__ImagesEntry image = BOTHY__INTERNAL__V1__NODE_INFO__IMAGES_ENTRY__INIT,
                                               *images = &image;
    Bothy__Internal__V1__NodeInfo info = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    Bothy__V1__NodeServiceUpdateRequest update = BOTHY__V1__NODE_SERVICE_UPDATE_REQUEST__INIT;
    Bothy__V1__NodeServiceUpdateRequest__LabelsEntry zone = BOTHY__V1__NODE_SERVICE_UPDATE_REQUEST__LABELS_ENTRY__INIT,
                                                     *labels = &zone;
    image.key = "default";
    image.value = "sha256:1";
    info.cpu_millicores = 16000 << number % 3;
    info.memory_bytes = 64 * GIB << number % 3;
    info.n_images = info.n_image_digests = 1;
    info.images = &images;
    info.image_digests = &image.value;
    zone.key = "zone";
    zone.value = number % 2 ? "a" : "b";
    update.n_labels = 1;
    update.labels = &labels;
    require(member_update(&state, name_of("n", number).text, &update, &err) == 0);
    struct node *node = state_node(&state, name_of("n", number).text);
    lifecycle_attach(node, &info);
    lifecycle_listed(node);
}

/* A tenth ask for a label, and another tenth to be spread. */
static void add_workspace(unsigned number) {
    struct short_text id = name_of("w", number), tenant = name_of("t", number / 10 % TENANT_COUNT);
    Bothy__V1__Resources wanted = BOTHY__V1__RESOURCES__INIT, resources;
    Bothy__V1__Scheduling__NodeLabelsEntry zone = BOTHY__V1__SCHEDULING__NODE_LABELS_ENTRY__INIT, *labels = &zone;
    Scheduling scheduling = BOTHY__V1__SCHEDULING__INIT;
    Placement draft = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    zone.key = "zone";
    zone.value = "a";
    scheduling.n_node_labels = number % 10 == 0;
    scheduling.node_labels = &labels;
    scheduling.spread = number % 10 == 1 ? "web" : "";
    wanted.memory_bytes = 512 * MIB << number % 4;
    draft.id = draft.name = id.text;
    draft.tenant = tenant.text;
    draft.resources = &wanted;
    draft.scheduling = &scheduling;
    require(spec_complete(&draft, &resources, &err) == 0 && place(&state, &draft, NULL, NULL, &err) &&
            tenancy_admit(&state, &draft, 1, 0, (uint64_t)number * US_PER_S, &err) == 0);
    lifecycle_create(&state, &draft);
    save();
    struct workspace *workspace = state_workspace(&state, id.text);
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.id = id.text;
    status.state = WORKSPACE_STATE(RUNNING);
    status.revision = workspace->stored->placement->revision;
    require(lifecycle_take_order(&state, workspace) == ORDER_RUN &&
            lifecycle_report(&state, workspace->node, &status, &err) == 0);
    save();
}

static double add_workspaces(unsigned first, unsigned end) {
    uint64_t began_us = clock_monotonic_us();
    for (unsigned i = first; i < end; i++) add_workspace(i);
    return (end - first) * 1e6 / (double)(clock_monotonic_us() - began_us);
}

int main(void) {
    for (unsigned i = 0; i < TENANT_COUNT; i++) {
        struct short_text name = name_of("t", i);
        Bothy__V1__TenantServiceCreateRequest tenant = BOTHY__V1__TENANT_SERVICE_CREATE_REQUEST__INIT;
        tenant.name = name.text;
        require(tenancy_create(&state, &tenant, "", 0, &(bool){ 0 }, &err));
    }
    for (unsigned i = 0; i < NODE_COUNT; i++) add_node(i);
    double early = add_workspaces(0, WORKSPACE_COUNT / 10 * 9),
           late = add_workspaces(WORKSPACE_COUNT / 10 * 9, WORKSPACE_COUNT);

    struct node *lost = state.node_list[0];
    size_t held_count = lost->workspaces.count;
    lifecycle_detach(lost);
    moves_tick(&state, (struct moment){ 1, 1 });
    uint64_t began_us = clock_monotonic_us();
    moves_tick(&state, (struct moment){ 60000, 1 });
    double moving_ms = (double)(clock_monotonic_us() - began_us) / 1000;

    struct rusage usage;
    (void)getrusage(RUSAGE_SELF, &usage);
    printf("%d nodes, %d workspaces: %.0f placements a second, and %.0f for the last tenth; %ld MiB\n", NODE_COUNT,
           WORKSPACE_COUNT, early, late, usage.ru_maxrss / 1024);
    printf("a lost node: %zu of its %zu workspaces placed anew in %.1f ms\n", held_count - lost->workspaces.count,
           held_count, moving_ms);
    state_free(&state);
    return !measure_verdict("Microseconds for a placement", 1e6 / (early < late ? early : late), TARGET_US, 0);
}
