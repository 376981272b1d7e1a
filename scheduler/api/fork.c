#include "common/base/clock.h"
#include "scheduler/api/api.h"
#include "scheduler/api/draft.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/task.h"
#include "scheduler/state/tenancy.h"

#define FORKS_MAX 100
/* As a create is held to its request's limit. Otherwise each generation could add that much. */
#define FORK_PLACEMENT_BYTES_MAX (256 * KIB)

typedef Bothy__V1__WorkspaceServiceForkRequest ForkRequest;

struct batch {
    uint32_t count;
    char ids[FORKS_MAX][ID_CHARS + 1];
};

static bool answer(struct scheduler *scheduler, struct call *call, const struct workspace *none, const void *memo) {
    const struct batch *batch = memo;
    const struct state *state = &scheduler->state;
    const struct workspace *forks[FORKS_MAX];
    bool ready = true;
    /* The one that failed explains why the others have gone. */
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct workspace *fork = forks[i] = state_workspace(state, batch->ids[i]);
        if (fork && fork->status && fork->status->state == WORKSPACE_STATE(FAILED) && api_refuse_unmade(call, fork))
            return true;
    }
    for (uint32_t i = 0; i < batch->count; i++) {
        if (api_refuse_unmade(call, forks[i]) || !forks[i]) return true;
        ready = ready && forks[i]->stored->acknowledged && state_is_saved(state, forks[i]);
    }
    if (!ready) return false;
    Bothy__V1__Workspace *views[FORKS_MAX];
    for (uint32_t i = 0; i < batch->count; i++) views[i] = api_describe_workspace(forks[i], call);
    Bothy__V1__WorkspaceServiceForkResponse response = BOTHY__V1__WORKSPACE_SERVICE_FORK_RESPONSE__INIT;
    response.n_workspaces = batch->count;
    response.workspaces = views;
    call_reply(call, &response);
    for (uint32_t i = 0; i < batch->count; i++) message_free(views[i]);
    return true;
}

static int check_request(const struct state *state, const char *tenant, const ForkRequest *request, struct err *err) {
    if (request->n_names && request->count)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "give `names` or a `count` of forks, not both");
    if (request->n_names > FORKS_MAX || request->count > FORKS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "one call makes at most %d forks; ask for fewer", FORKS_MAX);
    for (size_t i = 0; i < request->n_names; i++) {
        const char *name = request->names[i];
        if (name_check("a workspace's name", name, err) < 0) return -1;
        if (map_get(&state->names, state_key(tenant, name).text))
            return err_set(err, ERR_ALREADY_EXISTS, 0,
                           "there is already a workspace \"%s\"; choose another name, or delete it", name);
        for (size_t j = 0; j < i; j++)
            if (text_equal(name, request->names[j]))
                return err_set(err, ERR_INVALID_ARGUMENT, 0, "two forks are named \"%s\"; give each its own", name);
    }
    return request->snapshot[0] ? name_check("a snapshot's name", request->snapshot, err) : 0;
}

/* Makes the draft a copy of the origin, as far as a fork is one. */
static void inherit(struct draft *draft, const Placement *origin) {
    Placement copy = *origin;
    copy.id = copy.name = draft->id;
    copy.api_key = draft->placement.api_key;
    copy.create_time_us = draft->placement.create_time_us;
    copy.build = draft->placement.build;
    copy.stop_reason = copy.stop_message = copy.release = copy.task = "";
    copy.n_recovered = 0;
    copy.limit_time_us = copy.limit_step = 0;
    for (size_t i = 0; i < origin->n_attachments; i++)
        if (origin->attachments[i]->volume->cache || origin->attachments[i]->mount->read_only)
            mounting_keep(&draft->mounting, origin->attachments[i]);
    copy.n_attachments = draft->mounting.count;
    copy.attachments = draft->mounting.list;
    draft->placement = copy;
}

static int admit(struct state *state, struct draft *draft, const struct node *node, uint32_t count, struct err *err) {
    Placement *placement = &draft->placement;
    size_t bytes = protobuf_c_message_get_packed_size(&placement->base);
    if (placement->n_env > MESSAGE_MAP_ENTRIES_MAX || bytes > FORK_PLACEMENT_BYTES_MAX ||
        bytes * count > MESSAGE_BYTES_MAX / 2)
        return err_set(err, ERR_TOO_BIG, 0, "the forks' environment is too large; add less to it, or make fewer");
    if (spec_complete(placement, &draft->resources, err) < 0 || place_forks(state, placement, node, count, err) < 0)
        return -1;
    return tenancy_admit(state, placement, count, 0, clock_monotonic_us(), err);
}

void api_workspace_fork(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    const ForkRequest *request = message;
    struct err err;
    const struct workspace *source = state_find_workspace(state, call_header(call), request->workspace, &err);
    if (!source || check_request(state, source->stored->placement->tenant, request, &err) < 0)
        return call_close(call, &err);
    if (api_refuse_moving(call, source)) return;
    if (!source->status || !source->stored->acknowledged || !source->node->ready)
        return call_refuse(call, ERR_WORKSPACE_NOT_RUNNING, "the workspace cannot be forked now: %s",
                           lifecycle_standing(source).message);

    scoped(drop_mem) struct draft *draft = draft_new(&scheduler->state, call);
    Placement *placement = &draft->placement;
    inherit(draft, source->stored->placement);
    placement->egress = task_own_egress(state, source->stored->placement);
    scoped(drop_mem) void *env = placement->env =
        spec_merge(placement->env, &placement->n_env, request->env, request->n_env);
    scoped(drop_mem) void *labels = placement->labels =
        spec_merge(placement->labels, &placement->n_labels, request->labels, request->n_labels);
    Bothy__Internal__V1__Origin origin = BOTHY__INTERNAL__V1__ORIGIN__INIT;
    origin.workspace_id = source->stored->placement->id;
    origin.family_id = placement->origin ? placement->origin->family_id : origin.workspace_id;
    origin.snapshot = request->snapshot;
    origin.batch_id = draft->id;
    origin.batch_size = (uint32_t)request->n_names ?: request->count ?: 1;
    placement->origin = &origin;
    if (policy_limit_time(placement, request->time_limit, placement->create_time_us, &err) < 0 ||
        admit(state, draft, source->node, origin.batch_size, &err) < 0)
        return call_close(call, &err);

    struct batch *batch = mem_new(struct batch);
    for (; batch->count < origin.batch_size; batch->count++) {
        crypto_random_word(placement->id = batch->ids[batch->count], ID_CHARS);
        placement->name = request->n_names ? request->names[batch->count] : placement->id;
        lifecycle_create(state, placement);
    }
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, origin.batch_id, answer, batch, "the forks have not all started");
}
