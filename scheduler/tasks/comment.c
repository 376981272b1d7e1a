/* CommentService. */
#include "scheduler/state/comment.h"
#include "common/base/clock.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/builds/api.h"
#include "scheduler/tasks/api.h"

/* And Resolve. */
void api_comment_change(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredTask *task = api_find_task(scheduler, call, request);
    if (!task) return;
    struct actor actor = task_actor(&scheduler->state, call_header(call), clock_wall_us());
    struct err err;
    const StoredComment *stored =
        call_method(call)->id == METHOD_COMMENT_CREATE
            ? comment_add(&scheduler->state, &task, &actor, request, &err)
            : comment_resolve(&scheduler->state, &task, &actor, message_get_number(request, "comment"),
                              !message_get_number(request, "reopen"), &err);
    stored ? request_reply(scheduler, call, stored->comment) : call_close(call, &err);
}

static void *describe(const void *stored, const void *ctx) {
    return message_clone(((const StoredComment *)stored)->comment);
}

void api_comment_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredTask *task = api_find_task(scheduler, call, request);
    if (task)
        page_reply(call, request, &scheduler->state.tables[KIND_COMMENT], comments_prefix(task).text, describe, NULL);
}

static bool await_comments(struct task_wait *wait, const StoredTask *stored, bool is_late) {
    const struct state *state = &wait->scheduler->state;
    Comment *comments[TASK_COMMENTS_MAX];
    Bothy__V1__CommentServiceWaitResponse response = BOTHY__V1__COMMENT_SERVICE_WAIT_RESPONSE__INIT;
    /* An agent that is told of one can act on it at once, which it could not while the report is being made. */
    if (!stored->task->close_time && !stored->build[0])
        response.n_comments =
            comments_awaiting(state, stored, call_header(wait->call)->token_id, response.comments = comments);
    if (!response.n_comments && !stored->task->close_time && !is_late) return false;
    scoped(drop_message) Task *task = response.task = task_describe(state, stored, true, clock_wall_us());
    waiter_reply_when_saved(wait->scheduler, task_wait_release(wait), &response);
    return true;
}

void api_comment_wait(void *scheduler, struct call *call, const void *request) {
    const StoredTask *task = api_find_task(scheduler, call, request);
    if (task) task_wait_as_asked((struct task_wait){ scheduler, call, await_comments }, task, request);
}
