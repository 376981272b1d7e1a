/* The real init behaves, so here the test plays its part. It defines the hold that the relay is linked to. */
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
struct container_pressure hold_pressure(const struct hold *hold) { return hold->memory; }
struct hold *hold_new(struct workspaces *set, const CallHeader *header, struct err *err) { return &the; }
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

/* Leaves a command that has started, with that event read. */
static int set_up(void **state) {
    struct err err;
    the = (struct hold){ .loop = loop_new(&err), .memory.oom_kills = 7 };
    CallHeader header = CALL_HEADER_INIT;
    header.tenant = "acme";
    header.override_permissions = true;
    struct call *server;
    the.client = call_open(the.loop, METHOD_PROCESS_EXEC, &header, &server);
    relay_serve(&the, server, (struct relay_options){ 0 });
    ExecRequest request = EXEC_REQUEST_INIT;
    request.n_argv = 1;
    request.argv = (char *[]){ "cat" };
    call_send(the.client, &request);
    settle();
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
