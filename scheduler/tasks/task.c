/* TaskService. */
#include "common/base/clock.h"
#include "proto/wire/caller.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/blobs.h"
#include "scheduler/builds/jobs.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/spend.h"
#include "scheduler/tasks/api.h"

#define STEP_WAIT_MS (10 * 60 * 1000)
#define DIFF_WAIT_MS 60000

const StoredTask *api_find_task(struct scheduler *scheduler, struct call *call, const void *request) {
    struct err err;
    const StoredTask *stored =
        task_find(&scheduler->state, call_header(call), message_get_string(request, "task"), &err);
    if (!stored) call_close(call, &err);
    return stored;
}

static void reply(struct scheduler *scheduler, struct call *call, const StoredTask *stored) {
    scoped(drop_message) Task *task = task_describe(&scheduler->state, stored, true, clock_wall_us());
    request_reply(scheduler, call, task);
}

/* ---- Answering once it runs ---- */

struct packed {
    size_t len;
    uint8_t bytes[];
};

static bool answer_once_settled(struct scheduler *scheduler, struct call *call, const struct workspace *workspace,
                                const void *memo) {
    const struct packed *packed = memo;
    if (workspace && !workspace->stored->deleting &&
        (!state_is_saved(&scheduler->state, workspace) || (workspace->status && !lifecycle_is_settled(workspace))))
        return false;
    call_send_bytes(call, slice_of(packed->bytes, packed->len));
    call_close(call, NULL);
    return true;
}

/* Its node must know of it, or its first command would have the wrong hosts. Revise's response is Create's, without a
 * secret. */
static void reply_once_running(struct scheduler *scheduler, struct call *call, const StoredTask *stored, char *secret) {
    Bothy__V1__TaskServiceCreateResponse response = BOTHY__V1__TASK_SERVICE_CREATE_RESPONSE__INIT;
    scoped(drop_message) Task *task = response.task = task_describe(&scheduler->state, stored, true, clock_wall_us());
    response.secret = secret;
    size_t len = protobuf_c_message_get_packed_size(&response.base);
    struct packed *packed = mem_alloc(1, sizeof *packed + len);
    packed->len = protobuf_c_message_pack(&response.base, packed->bytes);
    scheduler_flush(scheduler);
    waiter_add(scheduler, call, task->workspace_id, answer_once_settled, packed, "its node has not heard of the task");
}

static bool refuse_late(struct task_wait *wait, const StoredTask *stored, bool is_late) {
    if (is_late)
        call_refuse(wait->call, ERR_DEADLINE_EXCEEDED, "that has not ended yet, but still may; see `bothy task get %s`",
                    stored->name);
    return is_late;
}

static bool await_start(struct task_wait *wait, const StoredTask *stored, bool is_late) {
    const Task *task = stored->task;
    if (task->state == TASK_STATE(STARTING)) return refuse_late(wait, stored, is_late);
    if (task->round)
        reply_once_running(wait->scheduler, task_wait_release(wait), stored, wait->secret.text);
    else
        call_refuse(wait->call, err_reason_from_wire(task->stop_reason, CODE_INTERNAL), "%s", task->stop_message);
    return true;
}

static const StoredToken *mint(struct scheduler *scheduler, const StoredTask *stored, const struct actor *actor,
                               struct token_secret *secret, struct err *err) {
    *secret = crypto_new_token();
    struct sha256_hex hash = crypto_sha256_hex(slice_str(secret->text));
    return task_mint(&scheduler->state, stored, actor,
                     &(struct token_mark){ secret->id, hash.text, actor->asker.now_us }, err);
}

static int check_worker(const struct scheduler *scheduler, struct err *err) {
    if (!LIST_EMPTY(&scheduler->workers)) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "no worker is running, and tasks need one; try again, or ask the operator");
}

void api_task_create(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct state *state = &scheduler->state;
    struct actor actor = task_actor(state, call_header(call), clock_wall_us());
    struct task_wait wait = { scheduler, call, await_start };
    struct err err;
    scoped(drop_message) Task *draft = task_draft(state, call_header(call), &actor, request, &err);
    const StoredTask *stored =
        draft && check_worker(scheduler, &err) == 0 ? task_start(state, draft, &actor, &err) : NULL;
    if (!stored) return call_close(call, &err);
    if (mint(scheduler, stored, &actor, &wait.secret, &err)) {
        task_wait_start(wait, stored, STEP_WAIT_MS);
    } else {
        build_fail(state, build_get(state, stored->tenant, stored->build), &err, actor.asker.now_us);
        call_close(call, &err);
    }
    jobs_dispatch(scheduler);
}

/* ---- One task ---- */

static bool await_rest(struct task_wait *wait, const StoredTask *stored, bool is_late) {
    if (stored->build[0] && !is_late) return false;
    Bothy__V1__TaskServiceWaitResponse response = BOTHY__V1__TASK_SERVICE_WAIT_RESPONSE__INIT;
    scoped(drop_message) Task *task = response.task =
        task_describe(&wait->scheduler->state, stored, true, clock_wall_us());
    waiter_reply_when_saved(wait->scheduler, task_wait_release(wait), &response);
    return true;
}

static bool await_rollback(struct task_wait *wait, const StoredTask *stored, bool is_late) {
    const Task *task = stored->task;
    if (task->state == TASK_STATE(ROLLING_BACK)) return refuse_late(wait, stored, is_late);
    if (task->state == TASK_STATE(ROLLED_BACK))
        reply(wait->scheduler, task_wait_release(wait), stored);
    else
        call_refuse(wait->call, ERR_FAILED_PRECONDITION, "%s", task->history[task->n_history - 1]->message);
    return true;
}

static bool await_diff(struct task_wait *wait, const StoredTask *stored, bool is_late) {
    struct err err = { ERR_UNAVAILABLE, "the store did not give the diff in time; try again" };
    enum call_event event = CALL_FAILED;
    if (!wait->reader)
        wait->reader =
            blob_reader_new(wait->scheduler, stored->tenant, stored->diff_digest, task_wait_wake, wait, &err);
    for (struct slice part;
         wait->reader && !is_late && (event = blob_reader_next(wait->reader, &part, &err)) == CALL_MESSAGE;)
        buf_append(&wait->bytes, part);
    if (event == CALL_WAIT) return false;
    if (event == CALL_DONE) call_send_bytes(wait->call, buf_slice(&wait->bytes));
    call_close(wait->call, event == CALL_DONE ? NULL : &err);
    return true;
}

static void get_diff(struct scheduler *scheduler, struct call *call, const StoredTask *stored) {
    const Bothy__V1__TaskReport *report = stored->task->report;
    if (!report)
        return call_refuse(call, ERR_FAILED_PRECONDITION,
                           "the task has no report; finish it, or see what has changed so far with `bothy diff %s %s`",
                           stored->task->workspace, stored->task->snapshot);
    if (stored->diff_digest[0])
        return task_wait_start((struct task_wait){ scheduler, call, await_diff }, stored, DIFF_WAIT_MS);
    Bothy__V1__TaskServiceGetDiffResponse response = BOTHY__V1__TASK_SERVICE_GET_DIFF_RESPONSE__INIT;
    response.unlisted_count = report->added_count + report->modified_count + report->deleted_count;
    call_reply(call, &response);
}

static void create_token(struct scheduler *scheduler, struct call *call, const StoredTask *stored,
                         const struct actor *actor) {
    struct token_secret secret;
    struct err err;
    const StoredToken *token = mint(scheduler, stored, actor, &secret, &err);
    if (!token) return call_close(call, &err);
    Bothy__V1__TaskServiceCreateTokenResponse response = BOTHY__V1__TASK_SERVICE_CREATE_TOKEN_RESPONSE__INIT;
    response.secret = secret.text;
    response.expire_time = token->token->expire_time;
    waiter_reply_when_saved(scheduler, call, &response);
}

static const StoredTask *change(struct scheduler *scheduler, const struct call *call, const StoredTask *stored,
                                const struct actor *actor, const void *request, struct err *err) {
    struct state *state = &scheduler->state;
    const Bothy__V1__TaskServiceAddNoteRequest *note = request;
    switch (call_method(call)->id) {
    case METHOD_TASK_ADD_NOTE: return task_add_note(state, stored, note->kind, note->text, actor->asker.now_us, err);
    case METHOD_TASK_REPORT_TOKENS:
        return task_report_tokens(state, stored, message_get_message(request, "tokens"), actor->asker.now_us, err);
    case METHOD_TASK_FINISH:
        return task_finish(state, stored, actor, message_get_string(request, "summary"), false, err);
    case METHOD_TASK_STOP: return task_finish(state, stored, actor, "", true, err);
    case METHOD_TASK_WAIVE: return task_waive(state, stored, actor, message_get_string(request, "reason"), err);
    case METHOD_TASK_ACCEPT: return task_accept(state, stored, actor, err);
    case METHOD_TASK_REVISE: return task_revise(state, stored, actor, request, err);
    case METHOD_TASK_ROLLBACK:
        if (access_check_method(state, call_header(call), METHOD_SNAPSHOT_RESTORE, err) < 0) return NULL;
        return task_roll_back(state, stored, actor, err);
    default: return stored;
    }
}

void api_task_answer(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredTask *stored = api_find_task(scheduler, call, request);
    if (!stored) return;
    struct actor actor = task_actor(&scheduler->state, call_header(call), clock_wall_us());
    struct err err;
    if (!(stored = change(scheduler, call, stored, &actor, request, &err))) return call_close(call, &err);
    switch (call_method(call)->id) {
    case METHOD_TASK_WAIT:
        return task_wait_as_asked((struct task_wait){ scheduler, call, await_rest }, stored, request);
    case METHOD_TASK_CREATE_TOKEN: return create_token(scheduler, call, stored, &actor);
    case METHOD_TASK_GET_DIFF: return get_diff(scheduler, call, stored);
    case METHOD_TASK_REVISE: return reply_once_running(scheduler, call, stored, "");
    case METHOD_TASK_ROLLBACK:
        task_wait_start((struct task_wait){ scheduler, call, await_rollback }, stored, STEP_WAIT_MS);
        return jobs_dispatch(scheduler);
    case METHOD_TASK_DELETE:
        return task_delete(&scheduler->state, stored, &err) < 0 ? call_close(call, &err)
                                                                : request_reply(scheduler, call, NULL);
    default: return reply(scheduler, call, stored);
    }
}

/* ---- Many ---- */

struct listing {
    const struct state *state;
    const CallHeader *caller;
    const Bothy__V1__TaskServiceListRequest *request;
};

static void *describe_if_wanted(const void *stored, const void *ctx) {
    const struct listing *listing = ctx;
    const Bothy__V1__TaskServiceListRequest *request = listing->request;
    const Task *task = ((const StoredTask *)stored)->task;
    bool is_wanted = caller_reaches_task(listing->caller, task->id, task->project, task->workspace_id) &&
                     (!request->project[0] || text_equal(request->project, task->project)) &&
                     (!request->workspace[0] || text_equal(request->workspace, task->workspace) ||
                      text_equal(request->workspace, task->workspace_id)) &&
                     (!request->state || request->state == task->state);
    return is_wanted ? task_describe(listing->state, stored, false, clock_wall_us()) : NULL;
}

void api_task_list(void *ctx, struct call *call, const void *request) {
    const struct state *state = &((struct scheduler *)ctx)->state;
    page_reply(call, request, &state->tables[KIND_TASK], page_prefix(call).text, describe_if_wanted,
               &(struct listing){ state, call_header(call), request });
}

void api_task_compare(void *ctx, struct call *call, const void *request) {
    struct err err;
    scoped(drop_message) void *response =
        spend_compare(&((struct scheduler *)ctx)->state, call_header(call), request, clock_wall_us(), &err);
    response ? call_reply(call, response) : call_close(call, &err);
}
