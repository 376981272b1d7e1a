#include "scheduler/state/egress.h"
#include "common/base/clock.h"
#include "scheduler/api/api.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

void api_egress_get(void *ctx, struct call *call, const void *message) {
    const struct state *state = &((struct scheduler *)ctx)->state;
    const Bothy__V1__EgressServiceGetRequest *request = message;
    struct err err;
    const struct workspace *workspace = state_find_workspace(state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    const Placement *placement = workspace->stored->placement;
    EgressBound *bounds[BOUNDS_MAX];
    Bothy__V1__EgressServiceGetResponse response = BOTHY__V1__EGRESS_SERVICE_GET_RESPONSE__INIT;
    response.policy = placement->egress ?: &(EgressPolicy)BOTHY__V1__EGRESS_POLICY__INIT;
    response.n_bounds = egress_bounds(state, placement->tenant, placement->project, bounds);
    response.bounds = bounds;
    call_reply(call, &response);
}

void api_egress_update(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__EgressServiceUpdateRequest *request = message;
    struct workspace *workspace = api_find_revisable(scheduler, call, request->workspace);
    if (!workspace) return;
    Placement revised = *workspace->stored->placement;
    struct err err;
    scoped(drop_message) EgressPolicy *policy = egress_change(revised.egress, request->policy, request->change, &err);
    if (!policy || (request->change != EGRESS_CHANGE(REMOVE) &&
                    egress_check_secrets(&scheduler->state, &revised, request->policy, &err) < 0))
        return call_close(call, &err);
    revised.egress = policy;
    api_revise(scheduler, call, workspace, revised);
}

void api_egress_get_bounds(void *ctx, struct call *call, const void *message) {
    const struct state *state = &((struct scheduler *)ctx)->state;
    char *project = ((const Bothy__V1__EgressServiceGetBoundsRequest *)message)->project;
    struct err err;
    if (spec_confine(&project, call_header(call), &err) < 0 ||
        (project[0] && name_check("a project's name", project, &err) < 0))
        return call_close(call, &err);
    EgressBound *bounds[BOUNDS_MAX];
    Bothy__V1__EgressServiceGetBoundsResponse response = BOTHY__V1__EGRESS_SERVICE_GET_BOUNDS_RESPONSE__INIT;
    response.n_bounds = egress_bounds(state, call_header(call)->tenant, project, bounds);
    response.bounds = bounds;
    call_reply(call, &response);
}

void api_egress_set_bound(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__EgressServiceSetBoundRequest *request = message;
    const char *tenant = call_header(call)->tenant, *name = request->project[0] ? request->project : BOUND_TENANT;
    struct err err;
    if ((request->bound && egress_check_bound(BOUND_TENANT, request->bound, &err) < 0) ||
        (request->project[0] && !tenancy_ensure_project(&scheduler->state, tenant, name, clock_wall_us(), &err)))
        return call_close(call, &err);
    egress_set_bound(&scheduler->state, tenant, name, request->bound);
    Bothy__V1__EgressServiceSetBoundResponse response = BOTHY__V1__EGRESS_SERVICE_SET_BOUND_RESPONSE__INIT;
    response.bound = egress_bound(&scheduler->state, tenant, name);
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_egress_set_operator_bound(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const EgressBound *bound = ((const Bothy__V1__EgressServiceSetOperatorBoundRequest *)message)->bound;
    const char *tenant = call_header(call)->tenant;
    struct err err;
    if (bound && egress_check_bound(BOUND_OPERATOR, bound, &err) < 0) return call_close(call, &err);
    egress_set_bound(&scheduler->state, tenant, BOUND_OPERATOR, bound);
    Bothy__V1__EgressServiceSetOperatorBoundResponse response =
        BOTHY__V1__EGRESS_SERVICE_SET_OPERATOR_BOUND_RESPONSE__INIT;
    response.bound = egress_bound(&scheduler->state, tenant, BOUND_OPERATOR);
    waiter_reply_when_saved(scheduler, call, &response);
}
