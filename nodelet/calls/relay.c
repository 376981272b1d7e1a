#include "nodelet/calls/relay.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "nodelet/calls/audit.h"
#include "nodelet/calls/command.h"
#include "nodelet/calls/first.h"
#include "nodelet/calls/parts.h"
#include "nodelet/calls/pressure.h"
#include "proto/tree/reader.h"

#include <sys/param.h>

/* A message passes through a link's buffer, which may have doubled to take it and stays that size, and a queue. */
#define COPIES_OF_A_MESSAGE 3

struct relay {
    struct hold *hold;
    struct call *client, *init;
    CallHeader *init_header;
    bool client_finished;
    struct audit audit;
    char *download_root;
    ReadRequest *read;
    bool read_again;
    Pressure before;
    struct last_words last_words;

    struct ticket ticket;
    size_t largest_request_bytes, largest_response_bytes, kept_bytes, kept_bytes_max;

    struct timer *timer;
    struct allowance allowance;
    uint64_t deadline_ms;      /* Ours, for when init ignores that. */
    uint64_t held_up_since_ms; /* When the client last stopped reading; 0 while it reads. */
};

static void end(struct relay *relay, const struct err *err) {
    call_close(relay->client, err);
    call_close(relay->init, NULL);
    hold_release(relay->hold);
    timer_free(relay->timer);
    message_free(relay->init_header);
    free(relay->download_root);
    message_free(relay->read);
    last_words_free(&relay->last_words);
    ticket_return(&relay->ticket);
    free(relay);
}

static void wake(void *ctx);

static void call_init(struct relay *relay) {
    CallHeader header = relay->init_header ? *relay->init_header : (CallHeader)CALL_HEADER_INIT;
    /* A sandbox's counters start at 0, which saves reading them. */
    if (!hold_placement(relay->hold)->sandbox) {
        relay->before = pressure_read(relay->hold);
        header.pressure = &relay->before;
    }
    relay->init = hold_call_init(relay->hold, relay->audit.method, &header);
    call_watch(relay->init, wake, relay);
}

static int begin_command(struct relay *relay, struct slice packed, const struct image *image, struct err *err) {
    scoped(drop_message) ExecRequest *request =
        message_unpack(&bothy__v1__process_service_exec_request__descriptor, packed, err);
    if (!request || command_check(request, &relay->allowance, err) < 0) return -1;
    scoped(buf_free) struct buf complete = { 0 };
    if (command_complete(request, image, hold_placement(relay->hold), &complete, err) < 0) return -1;
    call_init(relay);
    call_send_bytes(relay->init, buf_slice(&complete));
    if (relay->audit.method == METHOD_PROCESS_EXEC) parts_send_stdin(relay->init, request->stdin);
    return 0;
}

static int begin_upload(struct relay *relay, struct slice packed, const struct image *image, struct err *err) {
    scoped(drop_message) UploadRequest *request =
        message_unpack(method_request(call_method(relay->client)), packed, err);
    if (!request) return -1;
    UploadRequest complete = BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT;
    complete.destination = request->destination;
    complete.user = request->user[0] ? request->user : image->user;
    call_init(relay);
    call_send(relay->init, &complete);
    parts_send_files(relay->init, request);
    return 0;
}

static int begin_download(struct relay *relay, struct slice packed, const struct image *image, struct err *err) {
    scoped(drop_message) DownloadRequest *request =
        message_unpack(method_request(call_method(relay->client)), packed, err);
    if (!request) return -1;
    if (!request->path[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`path` is empty; name a file or a directory");
    DownloadRequest complete = *request;
    if (!complete.user[0]) complete.user = image->user;
    relay->audit.root = relay->download_root = tree_root_name(request->path);
    call_init(relay);
    call_send(relay->init, &complete);
    return 0;
}

static void call_init_to_read(struct relay *relay) {
    ReadRequest rest = *relay->read;
    rest.stdout_offset_bytes = relay->audit.next_offsets[0];
    rest.stderr_offset_bytes = relay->audit.next_offsets[1];
    call_init(relay);
    call_send(relay->init, &rest);
}

static int begin_read(struct relay *relay, struct slice packed, struct err *err) {
    if (!(relay->read = message_unpack(method_request(call_method(relay->client)), packed, err))) return -1;
    relay->audit.next_offsets[0] = relay->read->stdout_offset_bytes;
    relay->audit.next_offsets[1] = relay->read->stderr_offset_bytes;
    relay->audit.follows = relay->read->follow;
    call_init_to_read(relay);
    return 0;
}

/* Calls init, once the container runs and the first message has come. */
static int begin(struct relay *relay, struct err *err) {
    struct slice packed;
    int rc = hold_ready(relay->hold, err);
    if (rc > 0) rc = receive_first(relay->client, &packed, err);
    if (rc <= 0) return rc;
    const struct image *image = hold_image(relay->hold, err);
    if (!image) return -1;
    switch (relay->audit.method) {
    case METHOD_FILE_UPLOAD: return begin_upload(relay, packed, image, err);
    case METHOD_FILE_DOWNLOAD: return begin_download(relay, packed, image, err);
    case METHOD_PROCESS_EXEC:
    case METHOD_PROCESS_START: return begin_command(relay, packed, image, err);
    case METHOD_PROCESS_READ: return begin_read(relay, packed, err);
    default:
        call_init(relay);
        call_send_bytes(relay->init, packed);
        return 0;
    }
}

static int pass_requests(struct relay *relay, struct err *err) {
    struct slice packed;
    while (!relay->client_finished && call_has_room(relay->init)) {
        enum call_event event = call_receive_bytes(relay->client, &packed, err);
        if (event == CALL_WAIT) break;
        if (event == CALL_FAILED) return -1;
        relay->client_finished = event == CALL_DONE;
        if (relay->client_finished)
            call_finish(relay->init);
        else if (parts_pass(relay->init, packed, err) < 0)
            return -1;
    }
    return 0;
}

static void pass_exit(struct relay *relay, const Exited *reported) {
    struct ending ending;
    (void)ending_parse(reported, &ending); /* The audit has passed it. */
    if (blame_is_possible(ending)) {
        Pressure after = pressure_read(relay->hold);
        ending = blame_ending(ending, &relay->before, &after, &relay->last_words);
    }
    struct ending_message room;
    ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    event.event_case = EXEC_EVENT(EXITED);
    event.exited = ending_describe(ending, &room);
    call_send(relay->client, &event);
}

static void pass_event(struct relay *relay, const ExecEvent *reported) {
    if (reported->event_case == EXEC_EVENT(EXITED)) return pass_exit(relay, reported->exited);
    if (reported->event_case == EXEC_EVENT(STARTED)) {
        relay->deadline_ms =
            clock_monotonic_ms() + relay->allowance.wall_ms + relay->allowance.grace_ms + RELAY_TIMEOUT_SLACK_MS;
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
static int explain_failure(struct relay *relay, struct err *err) {
    if (err->reason == ERR_UNAVAILABLE) {
        if (ticket_was_given_up(&relay->ticket, err)) return -1;
        if (hold_is_deleted(relay->hold) && !hold_placement(relay->hold)->sandbox)
            return err_set(err, ERR_ABORTED, 0, "the workspace was deleted during the call");
    } else if (err_code(err->reason) != CODE_RESOURCE_EXHAUSTED) {
        return -1;
    }
    Pressure after = pressure_read(relay->hold);
    blame_error(err, &relay->before, &after);
    return -1;
}

/* Init withholds a detached command's failure until it has a reading of the counters from after it. */
static int on_init_done(struct relay *relay, struct err *err) {
    if (audit_end(&relay->audit, err) == 0) return 1;
    if (!relay->read || relay->read_again) return -1;
    if (hold_ready(relay->hold, err) <= 0) return -1;
    relay->read_again = true;
    call_close(relay->init, NULL);
    call_init_to_read(relay);
    call_finish(relay->init);
    return 0;
}

/* 1 when the call has succeeded, 0 to wait, or -1. */
static int pass_responses(struct relay *relay, struct err *err) {
    while (call_has_room(relay->client)) {
        const void *response;
        switch (call_receive(relay->init, &response, err)) {
        case CALL_WAIT: return 0;
        case CALL_FAILED: return explain_failure(relay, err);
        case CALL_DONE: return on_init_done(relay, err);
        case CALL_MESSAGE:
            if (audit_response(&relay->audit, response, err) < 0) return -1;
            relay->audit.method == METHOD_PROCESS_EXEC ? pass_event(relay, response)
                                                       : call_send(relay->client, response);
        }
    }
    return 0;
}

static bool command_runs(const struct relay *relay) {
    return relay->audit.method == METHOD_PROCESS_EXEC && relay->audit.stage == AUDIT_BEGUN;
}

static void on_timer(void *ctx) {
    struct relay *relay = ctx;
    struct err err;
    if (command_runs(relay))
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0,
                "the command passed its timeout and the container's init did not end it; it may still be running");
    else
        err_set(&err, ERR_UNAVAILABLE, 0, "the container's init has not answered for %d seconds; try again",
                RELAY_SILENCE_MS_MAX / 1000);
    end(relay, &err);
}

/* Only the time that we spend waiting for init counts against it, not that spent waiting for the client. */
static void set_timer(struct relay *relay) {
    uint64_t now_ms = clock_monotonic_ms();
    if (relay->held_up_since_ms) relay->deadline_ms += now_ms - relay->held_up_since_ms;
    relay->held_up_since_ms = call_has_room(relay->client) ? 0 : now_ms;
    bool awaits_files =
        relay->audit.method == METHOD_FILE_UPLOAD && !relay->client_finished && call_has_room(relay->init);
    bool may_be_silent = relay->audit.follows || (command_runs(relay) && relay->allowance.wall_ms == 0);
    if (relay->held_up_since_ms || awaits_files || may_be_silent)
        timer_stop(relay->timer);
    else if (command_runs(relay))
        timer_start(relay->timer, relay->deadline_ms > now_ms ? relay->deadline_ms - now_ms : 0);
    else
        timer_start(relay->timer, RELAY_SILENCE_MS_MAX);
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
    if (!relay->init && begin(relay, err) < 0) return -1;
    if (!relay->init) return 0;
    int rc = pass_requests(relay, err) < 0 ? -1 : pass_responses(relay, err);
    if (rc == 0) set_timer(relay);
    return rc;
}

static void wake(void *ctx) {
    struct err err;
    int rc = pump(ctx, &err);
    if (rc != 0) end(ctx, rc < 0 ? &err : NULL);
}

void relay_serve(struct hold *hold, struct call *call, struct relay_options options) {
    struct relay *relay = mem_new(struct relay);
    *relay = (struct relay){ .hold = hold,
                             .client = call,
                             .audit.method = call_method(call)->id,
                             .ticket = options.ticket,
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
