#include "nodelet/calls/relay.h"

#include "common/base/clock.h"
#include "nodelet/calls/first.h"
#include "nodelet/calls/manner.h"
#include "nodelet/calls/parts.h"
#include "nodelet/calls/request.h"
#include "nodelet/ending/blame.h"
#include "proto/replay.h"

#include <sys/param.h>

/* A message passes through a link's buffer, which may have doubled to take it and stays that size, and a queue. */
#define COPIES_OF_A_MESSAGE 3

/* What the timer is set for. */
enum alarm { ALARM_REST, ALARM_REPEAT, ALARM_SILENCE, ALARM_DEADLINE };

struct relay {
    const struct manner *manner;
    struct hold *hold;
    enum hold_use use; /* HOLD_NOTHING while it rests. */
    struct call *client, *init;
    CallHeader *init_header;
    struct request request;
    bool client_finished;

    struct audit audit;
    enum phase phase;
    bool only_looks; /* Hearing from init is no longer activity. */
    bool is_repeat, asked_with_new_counters;
    unsigned fruitless_repeats;
    Pressure before;
    int64_t start_time_us, end_time_us; /* Of its command. */
    struct last_words last_words;

    struct ticket ticket;
    size_t largest_request_bytes, largest_response_bytes, kept_bytes, kept_bytes_max;

    struct timer *timer;
    enum alarm alarm;
    uint64_t deadline_ms;      /* Ours, for when init ignores the request's timeout. 0 if there is none. */
    uint64_t excused_since_ms; /* Since when init has been frozen or held up by the client; 0 if it is neither. */
};

static void end(struct relay *relay, const struct err *err) {
    call_close_like(relay->init, relay->client);
    call_close(relay->client, err);
    hold_release(relay->hold);
    timer_free(relay->timer);
    message_free(relay->init_header);
    request_free(&relay->request);
    last_words_free(&relay->last_words);
    ticket_return(&relay->ticket);
    free(relay);
}

static void wake(void *ctx);

/* Even an unchanged use wakes a workspace that was put to sleep under the call. */
static void renew_use(struct relay *relay, enum hold_use use) {
    relay->use = use;
    use ? hold_use(relay->hold, use, method_name(call_method(relay->client)).text) : hold_rest(relay->hold);
}

static void use(struct relay *relay, enum hold_use use) {
    if (relay->use != use) renew_use(relay, use);
}

static void set_alarm(struct relay *relay, enum alarm alarm, uint64_t after_ms) {
    relay->alarm = alarm;
    timer_start(relay->timer, after_ms);
}

static void set_deadline(struct relay *relay) {
    struct allowance allowance = relay->request.allowance;
    if (allowance.wall_ms)
        relay->deadline_ms = clock_monotonic_ms() + allowance.wall_ms + allowance.grace_ms + MANNER_TIMEOUT_SLACK_MS;
}

static void call_init(struct relay *relay) {
    CallHeader header = relay->init_header ? *relay->init_header : (CallHeader)CALL_HEADER_INIT;
    /* A sandbox's counters start at 0, which saves reading them. */
    if (!hold_placement(relay->hold)->sandbox) {
        relay->before = hold_pressure(relay->hold);
        header.pressure = &relay->before;
    }
    const struct image *image = hold_image(relay->hold, &(struct err){ 0 });
    if (image) header.workdir = image->workdir;
    scoped(drop_mem) char *key = replay_key(call_header(relay->client));
    struct sha256_hex digest;
    if (key && relay->request.command.len) {
        digest = request_retry_key(&relay->request, key);
        header.idempotency_key = digest.text;
    }
    relay->init = hold_call_init(relay->hold, relay->audit.method, &header);
    call_watch(relay->init, wake, relay);
}

/* Calls init, once the first message has come and the container is ready. */
static int begin(struct relay *relay, struct err *err) {
    if (!relay->request.message) {
        struct slice packed;
        int rc = receive_first(relay->client, &packed, err);
        if (rc <= 0) return rc;
        if (request_take(&relay->request, packed, &relay->audit, err) < 0) return -1;
        use(relay, relay->manner->use);
    }
    int rc = hold_ready(relay->hold, err);
    if (rc <= 0) return rc;
    if (relay->is_repeat) {
        call_init(relay);
        request_repeat(&relay->request, &relay->audit, relay->init);
        return 0;
    }
    const struct image *image = hold_image(relay->hold, err);
    if (!image || request_complete(&relay->request, relay->audit.method, image, hold_placement(relay->hold),
                                   hold_charter(relay->hold), err) < 0)
        return -1;
    if (relay->audit.method == METHOD_PROCESS_WAIT) set_deadline(relay);
    call_init(relay);
    request_send(&relay->request, relay->init);
    return 0;
}

static int repeat(struct relay *relay, uint64_t after_ms) {
    call_close(take_ptr(&relay->init), NULL);
    relay->is_repeat = relay->only_looks = relay->client_finished = true;
    relay->audit.stage = AUDIT_NOTHING;
    relay->phase = PHASE_ASKING;
    set_alarm(relay, ALARM_REPEAT, after_ms);
    return 0;
}

static int pass_requests(struct relay *relay, struct err *err) {
    struct slice packed;
    while (!relay->client_finished && call_has_room(relay->init)) {
        enum call_event event = call_receive_bytes(relay->client, &packed, err);
        if (event == CALL_WAIT) break;
        if (event == CALL_FAILED) return -1;
        relay->client_finished = event == CALL_DONE;
        if (relay->client_finished) {
            call_finish(relay->init);
        } else {
            if (relay->use != relay->manner->use || hold_is_frozen(relay->hold)) renew_use(relay, relay->manner->use);
            if (parts_pass(relay->init, packed, err) < 0) return -1;
        }
    }
    return 0;
}

static void add_denials(const struct relay *relay, Exited *exited, Bothy__V1__Denial *room[DENIALS_MAX]) {
    exited->n_denials = hold_denials(relay->hold, relay->start_time_us, relay->end_time_us, room);
    exited->denials = room;
}

static void pass_exit(struct relay *relay, const Exited *reported) {
    struct ending ending;
    (void)ending_parse(reported, &ending); /* The audit has passed it. */
    if (blame_is_possible(ending)) {
        Pressure after = hold_pressure(relay->hold);
        ending = blame_ending(ending, &relay->before, &after, &relay->last_words);
    }
    struct ending_message room;
    ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    event.event_case = EXEC_EVENT(EXITED);
    event.exited = ending_describe(ending, &room);
    Bothy__V1__Denial *denials[DENIALS_MAX];
    add_denials(relay, event.exited, denials);
    call_send(relay->client, &event);
}

static void note_span(struct relay *relay, const Bothy__V1__Process *process) {
    struct err invalid;
    (void)timestamp_to_us(process->start_time, "start_time", &relay->start_time_us, &invalid);
    (void)timestamp_to_us(process->end_time, "end_time", &relay->end_time_us, &invalid);
}

static void pass_attached_event(struct relay *relay, const OutputEvent *reported) {
    if (reported->event_case == OUTPUT_EVENT(ATTACHED)) note_span(relay, reported->attached);
    if (reported->event_case != OUTPUT_EVENT(EXITED)) return call_send(relay->client, reported);
    Bothy__V1__Denial *denials[DENIALS_MAX];
    OutputEvent event = *reported;
    Exited exited = *reported->exited;
    add_denials(relay, event.exited = &exited, denials);
    call_send(relay->client, &event);
}

static void pass_wait(struct relay *relay, const WaitResponse *reported) {
    if (!reported->process || !reported->process->exited) return call_send(relay->client, reported);
    Bothy__V1__Denial *denials[DENIALS_MAX];
    WaitResponse response = *reported;
    Bothy__V1__Process process = *reported->process;
    Exited exited = *process.exited;
    note_span(relay, response.process = &process);
    add_denials(relay, process.exited = &exited, denials);
    call_send(relay->client, &response);
}

static void pass_event(struct relay *relay, const ExecEvent *reported) {
    if (reported->event_case == EXEC_EVENT(EXITED)) return pass_exit(relay, reported->exited);
    if (reported->event_case == EXEC_EVENT(STARTED)) {
        set_deadline(relay);
    } else {
        bool is_stderr = reported->event_case == EXEC_EVENT(STDERR);
        struct slice output = slice_of_bytes(is_stderr ? reported->stderr : reported->stdout);
        last_words_add(&relay->last_words, is_stderr, output);
        relay->kept_bytes = MIN(relay->kept_bytes + output.len, relay->kept_bytes_max);
    }
    ExecEvent event = *reported;
    event.base.n_unknown_fields = 0; /* They could read as a sandbox's outputs. */
    call_send(relay->client, &event);
}

/* The link can only say that init went away, and init does not know the limits. */
static int on_init_failed(struct relay *relay, struct err *err) {
    if (err->reason == ERR_UNAVAILABLE) {
        if (ticket_was_given_up(&relay->ticket, err)) return -1;
        if (hold_placement(relay->hold)->sandbox && hold_check_budget(relay->hold, err) < 0)
            return err_wrap(err, "the sandbox was ended");
        if (hold_is_deleted(relay->hold) && !hold_placement(relay->hold)->sandbox)
            return err_set(err, ERR_ABORTED, 0, "the workspace was deleted during the call");
        /* What was asked for outlasts the container, and the next init has it. */
        if (relay->manner->repeatable && relay->audit.stage != AUDIT_COMPLETE &&
            relay->fruitless_repeats++ < RELAY_REPEATS_MAX)
            return repeat(relay, RELAY_REPEAT_AFTER_MS);
    } else if (err_code(err->reason) != CODE_RESOURCE_EXHAUSTED) {
        return -1;
    }
    Pressure after = hold_pressure(relay->hold);
    blame_error(err, &relay->before, &after);
    return -1;
}

/* Init withholds a failed command's exit until it has a reading of the counters from after it. */
static bool needs_new_counters(struct relay *relay) {
    if (!relay->audit.awaits_exit || relay->asked_with_new_counters) return false;
    relay->asked_with_new_counters = true;
    return true;
}

static int on_init_done(struct relay *relay, struct err *err) {
    if (audit_end(&relay->audit, err) == 0) return 1;
    return needs_new_counters(relay) ? repeat(relay, 0) : -1;
}

static int on_response(struct relay *relay, const void *response, struct err *err) {
    enum method_id method = relay->audit.method;
    bool is_told_already = relay->is_repeat && method == METHOD_PROCESS_ATTACH && relay->audit.stage == AUDIT_NOTHING;
    if (audit_response(&relay->audit, response, err) < 0)
        return method == METHOD_PROCESS_WAIT && relay->audit.stage == AUDIT_NOTHING && needs_new_counters(relay)
                   ? repeat(relay, 0)
                   : -1;
    relay->fruitless_repeats = 0;
    relay->phase = manner_phase(method, relay->phase, response);
    if (relay->phase == PHASE_FOLLOWING) {
        relay->only_looks = true;
        use(relay, HOLD_NOTHING);
    }
    if (method == METHOD_PROCESS_EXEC)
        pass_event(relay, response);
    else if (method == METHOD_PROCESS_WAIT)
        pass_wait(relay, response);
    else if (method == METHOD_PROCESS_ATTACH && !is_told_already)
        pass_attached_event(relay, response);
    else if (!is_told_already)
        call_send(relay->client, response);
    return 0;
}

/* 1 when the call has succeeded, 0 to wait, or -1. */
static int pass_responses(struct relay *relay, struct err *err) {
    while (relay->init && call_has_room(relay->client)) {
        const void *response;
        switch (call_receive(relay->init, &response, err)) {
        case CALL_WAIT: return 0;
        case CALL_FAILED: return on_init_failed(relay, err);
        case CALL_DONE: return on_init_done(relay, err);
        case CALL_MESSAGE:
            if (on_response(relay, response, err) < 0) return -1;
        }
    }
    return 0;
}

/* Only the time that we spend waiting for init counts against it, and only that keeps the workspace awake. */
static void keep_time(struct relay *relay) {
    uint64_t now_ms = clock_monotonic_ms();
    bool is_held_up = !call_has_room(relay->client);
    /* A Wait's timeout is its caller's patience, which runs out whatever the workspace does. */
    bool is_frozen = hold_is_frozen(relay->hold) && relay->audit.method != METHOD_PROCESS_WAIT;
    if (relay->excused_since_ms && relay->deadline_ms) relay->deadline_ms += now_ms - relay->excused_since_ms;
    relay->excused_since_ms = is_held_up || is_frozen ? now_ms : 0;
    bool awaits_input = call_method(relay->client)->shape == SHAPE_CLIENT_STREAM && !relay->client_finished &&
                        call_has_room(relay->init);
    bool is_idle = is_held_up || awaits_input || relay->phase == PHASE_FOLLOWING;
    if (!is_idle) use(relay, relay->only_looks ? HOLD_LOOK : relay->manner->use);

    timer_stop(relay->timer);
    if (is_idle && relay->phase != PHASE_COMMAND && relay->use)
        return set_alarm(relay, ALARM_REST, RELAY_REST_AFTER_MS);
    if (is_idle || is_frozen) return;
    if (relay->deadline_ms)
        set_alarm(relay, ALARM_DEADLINE, relay->deadline_ms > now_ms ? relay->deadline_ms - now_ms : 0);
    else if (relay->phase != PHASE_COMMAND)
        set_alarm(relay, ALARM_SILENCE, relay->manner->silence_ms);
}

static void give_up(struct relay *relay) {
    struct err err;
    if (relay->audit.method == METHOD_PROCESS_WAIT)
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the wait passed its timeout with no word from the container's init");
    else if (relay->alarm == ALARM_DEADLINE)
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0,
                "the command passed its timeout and the container's init did not end it; it may still be running");
    else
        err_set(&err, ERR_UNAVAILABLE, 0, "the container's init has not answered for %ju seconds; try again",
                (uintmax_t)relay->manner->silence_ms / 1000);
    end(relay, &err);
}

static void on_timer(void *ctx) {
    struct relay *relay = ctx;
    if (relay->alarm == ALARM_REST) {
        use(relay, HOLD_NOTHING);
    } else if (relay->alarm == ALARM_REPEAT) {
        relay->alarm = ALARM_REST;
        use(relay, HOLD_LOOK);
        wake(relay);
    } else {
        give_up(relay);
    }
}

static int weigh(struct relay *relay, struct err *err) {
    relay->largest_request_bytes = MAX(relay->largest_request_bytes, call_unread_bytes(relay->client));
    if (relay->init) relay->largest_response_bytes = MAX(relay->largest_response_bytes, call_unread_bytes(relay->init));
    size_t in_transit = COPIES_OF_A_MESSAGE * (relay->largest_request_bytes + relay->largest_response_bytes);
    return ticket_weigh(&relay->ticket, in_transit + relay->kept_bytes, err);
}

static int pump(struct relay *relay, struct err *err) {
    if (call_peer_closed(relay->client)) return 1;
    if (weigh(relay, err) < 0) return -1;
    if (!relay->init && relay->alarm != ALARM_REPEAT && begin(relay, err) < 0) return -1;
    if (!relay->init) return 0;
    int rc = pass_requests(relay, err) < 0 ? -1 : pass_responses(relay, err);
    if (rc == 0 && relay->init) keep_time(relay);
    return rc;
}

static void wake(void *ctx) {
    struct err err;
    int rc = pump(ctx, &err);
    if (rc != 0) end(ctx, rc < 0 ? &err : NULL);
}

void relay_serve(struct hold *hold, struct call *call, struct relay_options options) {
    struct relay *relay = mem_new(struct relay);
    *relay = (struct relay){ .manner = manner_of(call_method(call)->id),
                             .hold = hold,
                             .client = call,
                             .audit.method = call_method(call)->id,
                             .ticket = options.ticket,
                             .start_time_us = clock_wall_us(),
                             .end_time_us = INT64_MAX,
                             .kept_bytes_max = options.kept_bytes_max };
    relay->init_header = options.init_header ? message_clone(options.init_header) : NULL;
    relay->timer = timer_new(call_loop(call), on_timer, relay);
    hold_watch(hold, wake, relay);
    call_watch(call, wake, relay);
}

struct call *relay_open(struct loop *loop, const struct hold *hold, enum method_id method,
                        const CallHeader *init_header) {
    struct call *server, *client = call_open(loop, method, NULL, &server);
    relay_serve(hold_copy(hold), server, (struct relay_options){ .init_header = init_header });
    return client;
}
