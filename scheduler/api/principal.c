#include "common/base/clock.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/access.h"

void api_principal_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__PrincipalServiceCreateRequest *request = message;
    Principal draft = BOTHY__V1__PRINCIPAL__INIT;
    draft.tenant = call_header(call)->tenant;
    draft.name = request->name;
    draft.kind = request->kind;
    draft.role = request->role;
    struct err err;
    const Principal *existing = access_find_principal(&scheduler->state, draft.tenant, draft.name, &err);
    if (existing && (existing->role != draft.role || (draft.kind && existing->kind != draft.kind)))
        return call_refuse(
            call, ERR_ALREADY_EXISTS,
            "there is already a principal %s, of another role or kind; `bothy principal update` changes a role",
            draft.name);
    Bothy__V1__PrincipalServiceCreateResponse response = BOTHY__V1__PRINCIPAL_SERVICE_CREATE_RESPONSE__INIT;
    response.created = !existing;
    response.principal =
        (Principal *)(existing ?: access_add_principal(&scheduler->state, draft, clock_wall_us(), &err));
    response.principal ? waiter_reply_when_saved(scheduler, call, &response) : call_close(call, &err);
}

static void *describe(const void *principal, const void *ctx) { return message_clone(principal); }

void api_principal_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_PRINCIPAL], state_key(call_header(call)->tenant, "").text,
               describe, NULL);
}

void api_principal_update(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__PrincipalServiceUpdateRequest *request = message;
    struct err err;
    const Principal *principal =
        access_find_principal(&scheduler->state, call_header(call)->tenant, request->name, &err);
    if (!principal || !(principal = access_set_role(&scheduler->state, principal, request->role, &err)))
        return call_close(call, &err);
    Bothy__V1__PrincipalServiceUpdateResponse response = BOTHY__V1__PRINCIPAL_SERVICE_UPDATE_RESPONSE__INIT;
    response.principal = (Principal *)principal;
    waiter_reply_when_saved(scheduler, call, &response);
}

void api_principal_delete(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__PrincipalServiceDeleteRequest *request = message;
    struct err err;
    const Principal *principal =
        access_find_principal(&scheduler->state, call_header(call)->tenant, request->name, &err);
    if (!principal || access_remove_principal(&scheduler->state, principal, &err) < 0) return call_close(call, &err);
    Bothy__V1__PrincipalServiceDeleteResponse response = BOTHY__V1__PRINCIPAL_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}
