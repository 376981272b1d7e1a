#include "common/base/clock.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/tenancy.h"

void api_project_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const Bothy__V1__ProjectServiceCreateRequest *request = message;
    const char *tenant = call_header(call)->tenant;
    Bothy__V1__ProjectServiceCreateResponse response = BOTHY__V1__PROJECT_SERVICE_CREATE_RESPONSE__INIT;
    response.created = !state_get(state, KIND_PROJECT, state_key(tenant, request->name).text);
    struct err err;
    response.project = (Project *)tenancy_ensure_project(state, tenant, request->name, clock_wall_us(), &err);
    response.project ? waiter_reply_when_saved(scheduler, call, &response) : call_close(call, &err);
}

static void *describe(const void *project, const void *caller) {
    const char *only = ((const CallHeader *)caller)->only_project;
    return !only[0] || text_equal(only, ((const Project *)project)->name) ? message_clone(project) : NULL;
}

void api_project_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_PROJECT], page_prefix(call).text, describe,
               call_header(call));
}

void api_project_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__ProjectServiceDeleteRequest *request = message;
    struct err err;
    if (tenancy_delete_project(&scheduler->state, call_header(call)->tenant, request->project, &err) < 0)
        return call_close(call, &err);
    Bothy__V1__ProjectServiceDeleteResponse response = BOTHY__V1__PROJECT_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}
