/* The calls behind the tickets of state/queue.h. One that is admitted is handled again from its start. */
#include "scheduler/state/queue.h"
#include "common/base/clock.h"
#include "common/base/err.h"
#include "common/base/mem.h"
#include "common/loop.h"
#include "proto/call.h"
#include "proto/wire/message.h"
#include "scheduler/api/api.h"
#include "scheduler/api/draft.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/place.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/state.h"

#include <stdlib.h>
#include <sys/param.h>

/* So that the caller hears why, rather than only that its deadline has passed. */
#define DEADLINE_MARGIN_MS 250

struct queued {
    struct ticket ticket;
    struct scheduler *scheduler;
    struct call *call;
    const void *request; /* Lent by the call. */
    struct timer *timer;
    uint64_t deadline_ms, wait_ms;
    struct err why;
};

static void queued_free(struct queued *queued) {
    if (queued->ticket.line) queue_leave(&queued->scheduler->queue, &queued->scheduler->state, &queued->ticket);
    message_free((void *)queued->ticket.draft);
    timer_free(queued->timer);
    free(queued);
}

static void give_up(void *ctx) {
    struct queued *queued = ctx;
    struct err err;
    err_set(&err, ERR_NO_CAPACITY, 0, "%s (it waited %.1f s)", queued->why.text, (double)queued->wait_ms / 1000);
    err.retry_after_ms = ROOM_RETRY_MS;
    call_close(queued->call, &err);
    scheduler_serve_queue(queued->scheduler);
    queued_free(queued);
}

static void on_wake(void *queued) {
    if (call_peer_closed(((struct queued *)queued)->call)) give_up(queued);
}

static int read_patience(const struct call *call, const void *request, uint64_t *ret_ms, struct err *err) {
    const Scheduling *scheduling = message_get_message(request, "scheduling");
    uint64_t timeout_ms = call_header(call)->timeout_ms, wanted_ms = 0;
    *ret_ms =
        !timeout_ms ? QUEUE_WAIT_MS_DEFAULT : MIN(timeout_ms - MIN(timeout_ms, DEADLINE_MARGIN_MS), QUEUE_WAIT_MS_MAX);
    if (!scheduling || !scheduling->queue_timeout) return 0;
    if (duration_to_ms(scheduling->queue_timeout, "queue_timeout", &wanted_ms, err) < 0) return -1;
    *ret_ms = timeout_ms ? MIN(wanted_ms, *ret_ms) : wanted_ms;
    if (wanted_ms <= QUEUE_WAIT_MS_MAX) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`queue_timeout` is too long; give at most %d minutes",
                   QUEUE_WAIT_MS_MAX / 60000);
}

int draft_set_scheduling(struct draft *draft, const struct call *call, const void *request, struct err *err) {
    if (read_patience(call, request, &draft->patience_ms, err) < 0) return -1;
    return spec_schedule(&draft->placement, message_get_message(request, "scheduling"), &draft->scheduling, err);
}

void draft_refuse(struct draft *draft, struct scheduler *scheduler, struct call *call, const void *request,
                  const struct err *why) {
    if (!draft->awaits_room || !draft->patience_ms) return call_close(call, why);
    struct queued *queued = mem_new(struct queued);
    *queued = (struct queued){ .ticket = { message_clone(&draft->placement), draft->only },
                               .scheduler = scheduler,
                               .call = call,
                               .request = request,
                               .timer = timer_new(scheduler->loop, give_up, queued),
                               .deadline_ms = clock_monotonic_ms() + draft->patience_ms,
                               .wait_ms = draft->patience_ms,
                               .why = *why };
    struct err err;
    if (queue_join(&scheduler->queue, &queued->ticket, &err) < 0) {
        call_close(call, &err);
        return queued_free(queued);
    }
    timer_start(queued->timer, draft->patience_ms);
    call_watch(call, on_wake, queued);
}

static void admit(void *scheduler, struct ticket *ticket) {
    struct queued *queued = (struct queued *)ticket;
    struct call *call = queued->call;
    const void *request = queued->request;
    /* Should it have to wait again, that is for no longer. */
    CallHeader header = *call_header(call);
    header.timeout_ms = queued->deadline_ms - MIN(queued->deadline_ms, clock_monotonic_ms()) + DEADLINE_MARGIN_MS;
    call_set_header(call, &header);
    call_watch(call, NULL, NULL);
    queued_free(queued);
    call_peer_closed(call) ? call_close(call, NULL) : scheduler_handle(scheduler, call, request);
}

void api_serve_queue(void *ctx) {
    struct scheduler *scheduler = ctx;
    queue_serve(&scheduler->queue, &scheduler->state, clock_monotonic_ms(), admit, scheduler);
}

void api_empty_queue(struct scheduler *scheduler) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that giving up changes the head. */
    while (scheduler->queue.count) give_up(TAILQ_FIRST(&TAILQ_FIRST(&scheduler->queue.turn)->tickets));
}

void api_list_queue(const struct scheduler *scheduler, api_queued_fn *found, void *ctx) {
    const struct queue_line *line;
    const struct ticket *ticket;
    if (!scheduler->queue.count) return;
    TAILQ_FOREACH(line, &scheduler->queue.turn, link) {
        uint32_t position = 0;
        TAILQ_FOREACH(ticket, &line->tickets, link)
            found(ctx, ticket, ++position, ((const struct queued *)ticket)->deadline_ms);
    }
}
