/* The real init behaves, so here the test plays its part. It defines the hold that the relay is linked to. */
#include "common/base/clock.h"
#include "nodelet/calls/messages.h"
#include "nodelet/calls/relay.h"
#include "tests/unit/unit.h"

static struct hold {
    struct loop *loop;
    struct call *client, *init;
    struct container_pressure memory;
    enum hold_use use;
    bool released, frozen;
    int restarts;
} the;

struct hold *hold_copy(const struct hold *hold) { return &the; }
void hold_release(struct hold *hold) { hold->released = true; }
void hold_watch(struct hold *hold, loop_fn *wake, void *ctx) {}
int hold_ready(struct hold *hold, struct err *err) { return 1; }
void hold_use(struct hold *hold, enum hold_use use, const char *detail) { hold->use = use; }
void hold_rest(struct hold *hold) { hold->use = HOLD_NOTHING; }
bool hold_is_frozen(const struct hold *hold) { return hold->frozen; }
bool hold_is_deleted(const struct hold *hold) { return false; }
int hold_check_budget(const struct hold *hold, struct err *err) { return 0; }
Pressure hold_pressure(const struct hold *hold) {
    return placement_pressure(hold_placement(hold), clock_monotonic_us(), hold->memory);
}
struct hold *hold_new(struct workspaces *set, const CallHeader *header, struct err *err) { return &the; }
const Charter *hold_charter(const struct hold *hold) { return NULL; }
size_t hold_denials(const struct hold *hold, int64_t start_us, int64_t end_us, Bothy__V1__Denial *out[DENIALS_MAX]) {
    return 0;
}
void hold_restart(struct hold *hold, const char *reason, const char *sentence) { hold->restarts++; }
void workspaces_on_resized(struct workspaces *set, workspaces_resized_fn *resized, void *ctx) {}

const Placement *hold_placement(const struct hold *hold) {
    static Bothy__V1__Resources resources;
    static const Placement placement = { .id = "w", .tenant = "acme", .resources = &resources };
    return &placement;
}

const struct image *hold_image(const struct hold *hold, struct err *err) {
    static const struct image image = { .user = "user", .workdir = "/workspace" };
    return &image;
}

struct call *hold_call_init(struct hold *hold, enum method_id method, const CallHeader *header) {
    return call_open(hold->loop, method, header, &hold->init);
}

static void nothing(void *ctx) {}

static void settle(void) {
    struct task task = { .loop = the.loop, .run = nothing };
    task_schedule(&task);
    loop_turn(the.loop);
    task_cancel(&task);
}

/* In place of the call that is open, if one is. */
static void begin(enum method_id method, const char *packed_request) {
    call_close(take_ptr(&the.client), NULL);
    settle();
    call_close(take_ptr(&the.init), NULL);
    the.use = HOLD_NOTHING;
    the.released = false;
    CallHeader header = CALL_HEADER_INIT;
    header.tenant = "acme";
    header.idempotency_key = "secret";
    header.override_permissions = true;
    struct call *server;
    the.client = call_open(the.loop, method, &header, &server);
    relay_serve(&the, server, (struct relay_options){ 0 });
    call_send_bytes(the.client, slice_str(packed_request));
    settle();
}

#define ARGV_CAT "\x0a\003cat"

/* Leaves a command that has started, with that event read. */
static int set_up(void **state) {
    struct err err;
    the = (struct hold){ .loop = loop_new(&err), .memory.oom_kills = 7 };
    begin(METHOD_PROCESS_EXEC, ARGV_CAT);
    call_send_bytes(the.init, slice_of("\x0a\x00", 2));
    settle();
    const ExecEvent *event;
    return call_receive(the.client, &event, &err) == CALL_MESSAGE && event->event_case == EXEC_EVENT(STARTED) ? 0 : -1;
}

static int tear_down(void **state) {
    call_close(the.client, NULL);
    call_close(the.init, NULL);
    loop_free(the.loop);
    return the.released ? 0 : -1;
}

static void assert_fails_without_an_exit(enum err_reason reason, const char *cause) {
    settle();
    const ExecEvent *event;
    struct err err;
    assert_int_equal(call_receive(the.client, &event, &err), CALL_FAILED);
    assert_err(&err, reason, cause);
}

static void init_is_not_given_the_callers_header(void **state) {
    assert_string_equal(call_header(the.init)->tenant, "");
    assert_false(call_header(the.init)->override_permissions);
}

static void success_without_an_exit_is_a_failure(void **state) {
    call_close(take_ptr(&the.init), NULL);
    assert_fails_without_an_exit(ERR_INTERNAL, "outcome is unknown");
}

static void garbage_fails_the_call_and_cancels_the_command(void **state) {
    call_send_bytes(the.init, slice_str("\xff\xff"));
    assert_fails_without_an_exit(ERR_MALFORMED, "not a protobuf");
    assert_true(call_peer_closed(the.init));
}

static void broken_link_is_unavailable(void **state) {
    call_close(take_ptr(&the.init), &(struct err){ ERR_UNAVAILABLE, "broke" });
    assert_fails_without_an_exit(ERR_UNAVAILABLE, "broke");
}

static void broken_link_after_a_kill_for_memory_says_so(void **state) {
    the.memory.oom_kills++;
    call_close(take_ptr(&the.init), &(struct err){ ERR_UNAVAILABLE, "broke" });
    assert_fails_without_an_exit(ERR_OUT_OF_MEMORY, "limit");
}

static void event_cannot_smuggle_a_sandboxs_fields(void **state) {
    call_send_bytes(the.init, slice_str("\x12\x01o\x32\x01m")); /* `stdout`, then a sandbox's `missing_output`. */
    settle();
    struct slice packed;
    struct err err;
    assert_int_equal(call_receive_bytes(the.client, &packed, &err), CALL_MESSAGE);
    assert_true(slice_equal(packed, slice_str("\x12\x01o")));
}

static void assert_is_held_back(struct call *sender, const void *message, struct call *receiver) {
    int sent = 0;
    for (; call_has_room(sender); sent++, settle()) {
        assert_true(sent < 100);
        call_send(sender, message);
    }
    struct slice packed;
    struct err err;
    for (; sent > 0; sent--, settle()) assert_int_equal(call_receive_bytes(receiver, &packed, &err), CALL_MESSAGE);
    assert_true(call_has_room(sender));
}

static void reader_that_stalls_holds_back_the_writer_either_way(void **state) {
    static const uint8_t block[16 * KIB];
    ExecEvent output = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    output.event_case = EXEC_EVENT(STDOUT);
    output.stdout = bytes_of_slice(slice_of(block, sizeof block));
    assert_is_held_back(the.init, &output, the.client);
    ExecRequest input = EXEC_REQUEST_INIT;
    input.stdin = output.stdout;
    assert_is_held_back(the.client, &input, the.init);
}

static void workspace_has_only_so_many_calls_and_so_much_memory_for_them(void **state) {
    struct lines *lines = lines_new(the.loop, NULL, 60000);
    struct ticket tickets[LINE_CALLS_MAX], extra;
    struct err err;
    for (size_t i = 0; i < LINE_CALLS_MAX; i++) assert_ok(ticket_take(lines, &the, &tickets[i], &err), &err);
    assert_int_equal(ticket_take(lines, &the, &extra, &err), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "calls open");
    assert_ok(ticket_weigh(&tickets[0], LINE_BYTES_MAX - 1, &err), &err);
    assert_ok(ticket_weigh(&tickets[1], 1, &err), &err);
    assert_int_equal(ticket_weigh(&tickets[1], 2, &err), -1);
    assert_err(&err, ERR_RESOURCE_EXHAUSTED, "node's memory");
    ticket_return(&tickets[0]);
    assert_ok(ticket_take(lines, &the, &tickets[0], &err), &err);
    assert_ok(ticket_weigh(&tickets[1], LINE_BYTES_MAX, &err), &err);
    for (size_t i = 0; i < LINE_CALLS_MAX; i++) ticket_return(&tickets[i]);
    lines_free(lines);
}

/* Turns the loop until the next probe arrives, or the workspace is restarted. */
static struct call *await_probe(void) {
    struct call *command = take_ptr(&the.init);
    while (!the.init && !the.restarts) loop_turn(the.loop);
    struct call *probe = the.init;
    the.init = command;
    return probe;
}

static void init_is_restarted_only_when_it_stops_answering_even_if_its_caller_has_left(void **state) {
    struct lines *lines = lines_new(the.loop, NULL, 120);
    struct ticket ticket;
    struct err err;
    assert_ok(ticket_take(lines, &the, &ticket, &err), &err);
    Bothy__V1__ProcessServiceListResponse page = BOTHY__V1__PROCESS_SERVICE_LIST_RESPONSE__INIT;
    for (int i = 0; i < 20; i++) call_reply(await_probe(), &page);
    call_close(await_probe(), &(struct err){ ERR_UNAVAILABLE, "garbage" });
    ticket_return(&ticket);
    struct call *ignored = await_probe();
    assert_int_equal(the.restarts, 0);
    assert_null(await_probe());
    assert_int_equal(the.restarts, 1);
    call_close(ignored, NULL);
    lines_free(lines);
}

static void frozen_init_is_neither_asked_nor_blamed(void **state) {
    struct lines *lines = lines_new(the.loop, NULL, 24);
    struct ticket ticket;
    struct err err;
    assert_ok(ticket_take(lines, &the, &ticket, &err), &err);
    struct call *command = the.init;
    the.frozen = true;
    for (int i = 0; i < 50; i++) loop_turn(the.loop);
    assert_true(the.init == command && the.restarts == 0);
    ticket_return(&ticket);
    lines_free(lines);
}

static void cancel_and_break_each_reach_init_as_what_they_are(void **state) {
    call_break(take_ptr(&the.client));
    settle();
    assert_true(call_peer_closed(the.init) && call_peer_broke(the.init));
    begin(METHOD_PROCESS_EXEC, ARGV_CAT);
    call_close(take_ptr(&the.client), NULL);
    settle();
    assert_true(call_peer_closed(the.init) && !call_peer_broke(the.init));
}

static void retry_key_names_the_command_too_but_not_its_input(void **state) {
    scoped(drop_mem) char *first = mem_strdup(call_header(the.init)->idempotency_key);
    assert_true(first[0] && !strstr(first, "secret"));
    begin(METHOD_PROCESS_EXEC, ARGV_CAT "\x32\x01i");
    assert_string_equal(call_header(the.init)->idempotency_key, first);
    begin(METHOD_PROCESS_EXEC, "\x0a\002ls");
    assert_string_not_equal(call_header(the.init)->idempotency_key, first);
}

static void bad_request_wakes_nothing(void **state) {
    assert_int_equal(the.use, HOLD_COMMAND);
    begin(METHOD_PROCESS_START, "");
    assert_fails_without_an_exit(ERR_INVALID_ARGUMENT, "`argv`");
    assert_int_equal(the.use, HOLD_NOTHING);
}

#define FOLLOW "\x28\x01"
#define CAUGHT_UP ""
#define STDOUT_ABC "\x0a\x05\x12\003abc"
#define EXITED_1 "\x1a\x02\x08\x01"

static void init_says(const char *packed) {
    call_send_bytes(the.init, slice_str(packed));
    settle();
}

static void assert_client_hears(const char *packed) {
    struct slice heard;
    struct err err;
    assert_int_equal(call_receive_bytes(the.client, &heard, &err), CALL_MESSAGE);
    assert_true(slice_equal(heard, slice_str(packed)));
}

static void followed_log_is_never_activity_and_rests_when_it_has_caught_up(void **state) {
    begin(METHOD_SERVICE_READ, FOLLOW);
    assert_int_equal(the.use, HOLD_LOOK);
    init_says(CAUGHT_UP);
    assert_int_equal(the.use, HOLD_NOTHING);
    init_says(STDOUT_ABC);
    assert_int_equal(the.use, HOLD_LOOK);
    init_says(CAUGHT_UP);
    assert_int_equal(the.use, HOLD_NOTHING);
}

static void watch_wakes_the_workspace_and_then_lets_it_sleep(void **state) {
    begin(METHOD_FILE_WATCH, "");
    assert_int_equal(the.use, HOLD_CALL);
    init_says("");
    init_says("\x0a\x02\x08\x01");
    assert_int_equal(the.use, HOLD_NOTHING);
}

#define ATTACHED_TO_FOREGROUND "\x22\x02\x58\x01"
#define ATTACHED_TO_DETACHED "\x22\x02\x58\x02"

static void attach_is_activity_for_a_foreground_command_and_else_only_with_input(void **state) {
    begin(METHOD_PROCESS_ATTACH, "");
    init_says(ATTACHED_TO_FOREGROUND);
    init_says(CAUGHT_UP);
    assert_int_equal(the.use, HOLD_COMMAND);
    begin(METHOD_PROCESS_ATTACH, "");
    init_says(ATTACHED_TO_DETACHED);
    init_says(CAUGHT_UP);
    assert_int_equal(the.use, HOLD_NOTHING);
    call_send_bytes(the.client, slice_str("\x32\x01i"));
    settle();
    assert_int_equal(the.use, HOLD_COMMAND);
}

static void upload_that_stands_still_rests_and_wakes_again_for_its_end(void **state) {
    begin(METHOD_FILE_WRITE, "");
    assert_int_equal(the.use, HOLD_CALL);
    while (the.use) loop_turn(the.loop);
    call_finish(the.client);
    settle();
    assert_int_equal(the.use, HOLD_CALL);
}

/* Ends init's side, and turns the loop until the relay has called again or given up. */
static void end_init(const struct err *err) {
    call_close(take_ptr(&the.init), err);
    while (!the.init && !the.released) loop_turn(the.loop);
}

static void read_goes_on_from_its_offsets_at_the_next_init_but_not_for_ever(void **state) {
    static const struct err broke = { ERR_UNAVAILABLE, "broke" };
    begin(METHOD_PROCESS_READ, FOLLOW);
    init_says(STDOUT_ABC);
    assert_client_hears(STDOUT_ABC);
    for (int i = 0; i < RELAY_REPEATS_MAX; i++) {
        end_init(&broke);
        const Bothy__V1__ProcessServiceReadRequest *again;
        struct err err;
        assert_int_equal(call_receive(the.init, &again, &err), CALL_MESSAGE);
        assert_true(again->stdout_offset_bytes == 3 && again->follow && the.use == HOLD_LOOK);
    }
    end_init(&broke);
    assert_fails_without_an_exit(ERR_UNAVAILABLE, "broke");
}

static void withheld_exit_is_asked_for_once_more_without_repeating_the_input(void **state) {
    begin(METHOD_PROCESS_ATTACH, "\x12\x01p\x32\x01i");
    init_says(ATTACHED_TO_DETACHED);
    end_init(NULL);
    struct slice again;
    struct err err;
    assert_int_equal(call_receive_bytes(the.init, &again, &err), CALL_MESSAGE);
    assert_true(slice_equal(again, slice_str("\x12\x01p")));
    init_says(ATTACHED_TO_DETACHED);
    init_says(EXITED_1);
    assert_client_hears(ATTACHED_TO_DETACHED);
    assert_client_hears(EXITED_1);

    begin(METHOD_PROCESS_READ, FOLLOW);
    end_init(NULL);
    end_init(NULL);
    assert_fails_without_an_exit(ERR_INTERNAL, "outcome is unknown");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(init_is_not_given_the_callers_header),
        TEST(success_without_an_exit_is_a_failure),
        TEST(garbage_fails_the_call_and_cancels_the_command),
        TEST(broken_link_is_unavailable),
        TEST(broken_link_after_a_kill_for_memory_says_so),
        TEST(event_cannot_smuggle_a_sandboxs_fields),
        TEST(workspace_has_only_so_many_calls_and_so_much_memory_for_them),
        TEST(init_is_restarted_only_when_it_stops_answering_even_if_its_caller_has_left),
        TEST(reader_that_stalls_holds_back_the_writer_either_way),
        TEST(frozen_init_is_neither_asked_nor_blamed),
        TEST(cancel_and_break_each_reach_init_as_what_they_are),
        TEST(retry_key_names_the_command_too_but_not_its_input),
        TEST(bad_request_wakes_nothing),
        TEST(followed_log_is_never_activity_and_rests_when_it_has_caught_up),
        TEST(watch_wakes_the_workspace_and_then_lets_it_sleep),
        TEST(attach_is_activity_for_a_foreground_command_and_else_only_with_input),
        TEST(upload_that_stands_still_rests_and_wakes_again_for_its_end),
        TEST(read_goes_on_from_its_offsets_at_the_next_init_but_not_for_ever),
        TEST(withheld_exit_is_asked_for_once_more_without_repeating_the_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
