/* A scheduler's state with the tenant `acme`, and ways to add nodes and workspaces to it. */
#pragma once

#include "common/base/clock.h"
#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"
#include "tests/unit/unit.h"

#define RUNNING WORKSPACE_STATE(RUNNING)
#define FAILED WORKSPACE_STATE(FAILED)

static struct state state;
static CallHeader acme = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
static struct err err;
static int64_t now_us;
static Bothy__V1__Resources resources;

static inline struct node *attach(const char *name, uint32_t cores, uint64_t memory_bytes) {
    Bothy__Internal__V1__NodeInfo__ImagesEntry image = BOTHY__INTERNAL__V1__NODE_INFO__IMAGES_ENTRY__INIT,
                                               *images = &image;
    image.key = "default";
    image.value = "sha256:1";
    Bothy__Internal__V1__NodeInfo info = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    info.cpu_millicores = cores * 1000;
    info.memory_bytes = memory_bytes;
    info.n_images = 1;
    info.images = &images;
    struct node *node = state_node(&state, name);
    StoredNode stored = *node->stored;
    stored.name = (char *)name;
    stored.public_key = (char *)name;
    stored.has_joined = true;
    if (!node->stored->has_joined) state_put(&state, KIND_NODE, &stored);
    lifecycle_attach(node, &info);
    node->ready = true;
    return node;
}

static inline Placement draft_of(char *id, uint32_t cores, uint64_t memory_bytes) {
    Placement draft = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    Bothy__V1__Resources wanted = BOTHY__V1__RESOURCES__INIT;
    wanted.cpu_millicores = cores * 1000;
    wanted.memory_bytes = memory_bytes;
    draft.id = id;
    draft.tenant = "acme";
    draft.resources = &wanted;
    assert_ok(spec_complete(&draft, &resources, &err), &err);
    return draft;
}

/* Returns its node's name, or NULL. */
static inline const char *create(char *id, uint32_t cores, uint64_t memory_bytes) {
    Placement draft = draft_of(id, cores, memory_bytes);
    if (!place(&state, &draft, NULL, NULL, &err) || tenancy_admit(&state, &draft, 1, 0, now_us, &err) < 0) return NULL;
    lifecycle_create(&state, &draft);
    return draft.node;
}

static inline int report(struct node *node, char *id, Bothy__V1__WorkspaceState reported, Placement *placement) {
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.id = id;
    status.state = reported;
    status.gone = !reported;
    status.placement = placement;
    status.revision = state_workspace(&state, id) ? state_workspace(&state, id)->stored->placement->revision : 0;
    return lifecycle_report(&state, node, &status, &err);
}

static inline void resize(struct workspace *workspace, Bothy__V1__Resources *limits) {
    Placement revised = *workspace->stored->placement;
    revised.resources = limits;
    lifecycle_revise(&state, workspace, revised);
}

static inline enum order order_once_saved(const char *id) {
    state.saved_number = state.change_number;
    return lifecycle_take_order(&state, state_workspace(&state, id));
}

static inline const Tenant *add_tenant(char *name, char *external_id) {
    Bothy__V1__TenantServiceCreateRequest request = BOTHY__V1__TENANT_SERVICE_CREATE_REQUEST__INIT;
    request.name = name;
    request.external_id = external_id;
    bool created;
    return tenancy_create(&state, &request, "spare", now_us, &created, &err);
}

static inline int set_up(void **unused) {
    state = (struct state){ .epoch = 7, .cpu_overcommit_permille = 1000, .memory_overcommit_permille = 1000 };
    now_us = 1000 * US_PER_S;
    acme.tenant = "acme";
    return add_tenant("acme", "") ? 0 : -1;
}

static inline int tear_down(void **unused) {
    state_free(&state);
    return 0;
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
