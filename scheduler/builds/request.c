#include "common/base/clock.h"
#include "proto/wire/caller.h"
#include "proto/wire/field.h"
#include "scheduler/api/waiter.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/state/access.h"
#include "scheduler/state/egress.h"
#include "scheduler/state/image.h"
#include "scheduler/state/spec.h"

char *request_project(struct call *call, const char *named) {
    char *project = (char *)named;
    struct err err;
    if (spec_confine(&project, call_header(call), &err) == 0 &&
        name_check("a project's name", project = project[0] ? project : "default", &err) == 0)
        return project;
    call_close(call, &err);
    return NULL;
}

bool request_lists(const struct call *call, const void *request, const char *project) {
    const char *wanted = message_get_string(request, "project");
    const CallHeader *caller = call_header(call);
    return caller_reaches(caller, caller->tenant, project, "") && (!wanted[0] || text_equal(wanted, project));
}

struct asker request_asker(const struct scheduler *scheduler, const struct call *call) {
    return build_asker(&scheduler->state, access_api_key_of(&scheduler->state, call_header(call)), clock_wall_us());
}

void request_reply(struct scheduler *scheduler, struct call *call, const void *subject) {
    const ProtobufCMessageDescriptor *type = method_response(call_method(call));
    scoped(drop_mem) ProtobufCMessage *response = mem_alloc(1, type->sizeof_message);
    protobuf_c_message_init(type, response);
    scoped(drop_message) void *copy = subject ? message_clone(subject) : NULL; /* Dispatching may replace it. */
    if (copy) *(void **)field_at(response, type->fields[0].offset) = copy;
    if (call_method(call)->effect == EFFECT_READS) return call_reply(call, response);
    jobs_dispatch(scheduler);
    waiter_reply_when_saved(scheduler, call, response);
}

static int check_plan(const struct state *state, const Build *draft, const BuildPlan *plan, struct err *err) {
    Placement sample = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    sample.id = "sample";
    sample.tenant = draft->tenant;
    sample.project = draft->project;
    sample.resources = plan->resources;
    scoped(drop_message) EgressPolicy *egress =
        plan->egress ? egress_change(NULL, plan->egress, EGRESS_CHANGE(REPLACE), err) : NULL;
    if (plan->egress && (!egress || egress_check_secrets(state, &sample, egress, err) < 0)) return -1;
    Bothy__V1__Resources resources;
    return spec_complete(&sample, &resources, err);
}

void request_build(struct scheduler *scheduler, struct call *call, Build draft, BuildPlan plan) {
    struct state *state = &scheduler->state;
    const CallHeader *caller = call_header(call);
    struct asker asker = request_asker(scheduler, call);
    struct reference_text name = { "" };
    struct err err;
    Source source = draft.source ? *draft.source : (Source)BOTHY__V1__SOURCE__INIT;
    bool needs_source = draft.kind != BUILD_KIND(PULL) && !draft.source_digest[0];
    draft.tenant = caller->tenant;
    if (needs_source) draft.source = &source;
    if ((needs_source && build_check_source(state, caller, draft.project, &source, &err) < 0) ||
        (draft.image[0] && image_read_name(draft.image, &name, &err) < 0) ||
        check_plan(state, &draft, &plan, &err) < 0 ||
        (draft.environment[0] && (name_check("an environment's name", draft.environment, &err) < 0 ||
                                  access_check_method(state, caller, METHOD_RELEASE_CREATE, &err) < 0)))
        return call_close(call, &err);
    draft.image = name.text;
    const StoredBuild *stored = build_create(state, draft, plan, &asker, &err);
    stored ? request_reply(scheduler, call, stored->build) : call_close(call, &err);
}
