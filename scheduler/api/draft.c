#include "scheduler/api/draft.h"

#include "common/base/clock.h"
#include "scheduler/state/access.h"
#include "scheduler/state/image.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

struct draft *draft_new(const struct state *state, const struct call *call) {
    struct draft *draft = mem_new(struct draft);
    crypto_random_word(draft->id, ID_CHARS);
    draft->placement = (Placement)BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    draft->placement.id = draft->id;
    draft->placement.tenant = call_header(call)->tenant;
    draft->placement.api_key = (char *)access_api_key_of(state, call_header(call));
    const StoredToken *token = map_get(&state->token_ids, call_header(call)->token_id);
    draft->placement.build = token ? token->build : "";
    draft->placement.release = token ? token->release : "";
    draft->placement.create_time_us = clock_wall_us();
    draft->mounting.now = timestamp_from_us(draft->placement.create_time_us);
    return draft;
}

int draft_set_egress(struct draft *draft, const EgressPolicy *given, EgressPolicy **ret_copy, struct err *err) {
    if (!given) return 0;
    return (draft->placement.egress = *ret_copy = egress_change(NULL, given, EGRESS_CHANGE(REPLACE), err)) ? 0 : -1;
}

int draft_add_mount(struct draft *draft, const struct state *state, const Mount *mount, struct err *err) {
    char spare_id[ID_CHARS + 1];
    crypto_random_word(spare_id, ID_CHARS);
    return mounting_add(&draft->mounting, state, &draft->placement, mount, spare_id, err);
}

static struct node *find_node(struct draft *draft, const struct state *state, const struct node *only,
                              struct err *err) {
    const struct node *required = draft->mounting.required;
    draft->only = required ?: only;
    struct node *node = place(state, &draft->placement, draft->only, draft->mounting.preferred, err);
    draft->awaits_room = !node && place_is_full(err);
    if (!node && required) err_prefix(err, "it must run on %s, which holds its volume", required->name);
    return node;
}

struct node *draft_admit(struct draft *draft, struct state *state, Mount *const *mounts, size_t mount_count,
                         const struct node *only, struct err *err) {
    if (spec_complete(&draft->placement, &draft->resources, err) < 0 ||
        egress_check_secrets(state, &draft->placement, draft->placement.egress, err) < 0)
        return NULL;
    for (size_t i = 0; i < mount_count; i++)
        if (draft_add_mount(draft, state, mounts[i], err) < 0) return NULL;
    Placement *placement = &draft->placement;
    placement->image_digest = (char *)image_pin(state, placement->tenant, placement->project, placement->image);
    struct node *node = find_node(draft, state, only, err);
    if (!node || tenancy_admit(state, &draft->placement, 1, draft->mounting.new_count, clock_monotonic_us(), err) < 0)
        return NULL;
    mounting_commit(&draft->mounting, state, &draft->placement);
    return node;
}
