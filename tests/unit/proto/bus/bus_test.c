#include "common/base/fs.h"
#include "proto/bus/bus.h"
#include "proto/bus/session.h"
#include "tests/unit/proto/calls.h"

static char directory[] = "/tmp/bothy-bus-test-XXXXXX";
static struct bus_key_pair server_keys, edge_keys, node_keys, stranger_keys;
static struct bus_server *server;
static struct bus_client *client;
static struct call *accepted;
static struct bus_peer accepted_from;

static void on_accept(void *ctx, struct call *call, struct bus_peer peer) {
    accepted = call;
    accepted_from = peer;
}

static void start_server(void) {
    struct map edges = { 0 }, nodes = { 0 };
    map_put(&edges, "e1", edge_keys.public_hex);
    map_put(&nodes, node_keys.public_hex, "n1");
    struct err err;
    server = bus_server_new(
        loop, &(struct bus_server_options){ "ipc://bus", "server", &edges, NULL, NULL, 1, on_accept, NULL }, &err);
    assert_non_null(server);
    bus_server_set_nodes(server, &nodes);
    map_clear(&edges, NULL);
    map_clear(&nodes, NULL);
}

static void connect_as(const char *key_file, const struct bus_key_pair *expected) {
    struct err err;
    bus_client_free(client);
    client = bus_client_new(
        loop, &(struct bus_client_options){ "ipc://bus", "the server", expected->public_hex, key_file }, &err);
    assert_non_null(client);
}

static void make_keys(const char *file, struct bus_key_pair *keys) {
    struct err err;
    assert_ok(bus_key_generate(keys, &err), &err);
    assert_ok(fs_replace(AT_FDCWD, file, slice_str(keys->secret_hex), 0600, &err), &err);
}

static int set_up_group(void **state) {
    if (!mkdtemp(directory) || chdir(directory) < 0) return -1;
    make_keys("server", &server_keys);
    make_keys("edge", &edge_keys);
    make_keys("node", &node_keys);
    make_keys("stranger", &stranger_keys);
    return 0;
}

static int tear_down_group(void **state) {
    struct err err;
    return fs_remove_tree(directory, &err);
}

static int set_up(void **state) {
    start_loop(state);
    start_server();
    connect_as("node", &server_keys);
    return 0;
}

static int tear_down(void **state) {
    bus_client_free(take_ptr(&client));
    bus_server_free(take_ptr(&server));
    return stop_loop(state);
}

static struct call *open_call(struct call **ret_server) {
    struct call *call = bus_client_call(client, METHOD_PLACEMENT_ATTACH, NULL);
    turn_until(accepted);
    *ret_server = take_ptr(&accepted);
    return call;
}

static void a_caller_is_known_by_its_key(void **state) {
    struct call *far, *near = open_call(&far);
    assert_string_equal(accepted_from.name, "n1");
    assert_int_equal(accepted_from.role, ROLE_NODELET);
    call_send_bytes(near, slice_str("ask"));
    call_finish(near);
    assert_receives(far, "ask");
    assert_ends(far, ERR_NONE, "");
    call_send_bytes(far, slice_str("answer"));
    call_close(far, NULL);
    assert_receives(near, "answer");
    assert_ends(near, ERR_NONE, "");
    call_close(near, NULL);
}

static void expect_refusal(enum method_id method, enum err_reason reason, const char *part) {
    struct call *call = bus_client_call(client, method, NULL);
    assert_ends(call, reason, part);
    assert_null(accepted);
    call_close(call, NULL);
}

static void an_unknown_key_gets_nothing(void **state) {
    connect_as("stranger", &server_keys);
    expect_refusal(METHOD_PLACEMENT_ATTACH, ERR_UNAVAILABLE, "the server is not answering");
}

static void a_server_with_another_key_is_told_nothing(void **state) {
    connect_as("node", &stranger_keys);
    expect_refusal(METHOD_PLACEMENT_ATTACH, ERR_UNAVAILABLE, "the server is not answering");
}

static void each_role_has_only_its_own_methods(void **state) {
    expect_refusal(METHOD_TOKEN_CREATE, ERR_PERMISSION_DENIED, "n1 may not call");
    connect_as("edge", &server_keys);
    expect_refusal(METHOD_PLACEMENT_ATTACH, ERR_PERMISSION_DENIED, "e1 may not call");
}

static void a_stalled_call_holds_back_its_sender_and_no_other_call(void **state) {
    struct call *stalled_far, *stalled = open_call(&stalled_far);
    static const uint8_t block[MIB];
    for (int i = 0; i < 4; i++) call_send_bytes(stalled, slice_of(block, sizeof block));
    struct call *far, *near = open_call(&far);
    assert_back_pressure(near, far);
    assert_back_pressure(far, near);
    assert_false(call_has_room(stalled));
    call_close(stalled, NULL);
    turn_until(call_peer_closed(stalled_far));
    call_close(stalled_far, NULL);
    call_close(near, NULL);
    call_close(far, NULL);
}

static int opens, closes;
static void on_opened(void *ctx, struct call *call) { opens++; }
static void on_received(void *ctx, const void *response) {}
static void on_closed(void *ctx) { closes++; }

static void a_stream_opens_again_after_the_server_restarts(void **state) {
    static const struct bus_stream_events events = { .opened = on_opened,
                                                     .received = on_received,
                                                     .closed = on_closed };
    struct bus_stream *stream = bus_stream_new(client, METHOD_PLACEMENT_ATTACH, &events, NULL);
    turn_until(accepted);
    bus_server_free(server);
    assert_ends(accepted, ERR_CANCELED, "");
    call_close(take_ptr(&accepted), NULL);
    start_server();
    turn_until(accepted);
    assert_int_equal(opens, 2);
    assert_int_equal(closes, 1);
    call_close(take_ptr(&accepted), NULL);
    bus_stream_free(stream);
}

static const char *break_cause;
static bool discard(void *ctx, struct slice frame) { return true; }
static void on_broken(void *ctx, const char *cause) { break_cause = cause; }

static void a_gap_or_a_long_silence_ends_the_session(void **state) {
    static const struct session_events events = { .transmit = discard, .broken = on_broken };
    BusFrame frame = BOTHY__INTERNAL__V1__BUS_FRAME__INIT;
    for (int gap = 0; gap < 2; gap++) {
        struct session *session = session_new(loop, 1, 0, &events, NULL);
        frame.number = 1;
        session_receive(session, &frame);
        for (int i = 0; i < 5000 / SESSION_TICK_MS; i++) session_tick(session);
        turn_a_while();
        assert_null(break_cause);
        frame.number = 3;
        gap ? session_receive(session, &frame) : session_tick(session);
        turn_until(break_cause);
        assert_contains(break_cause, gap ? "lost" : "silent");
        break_cause = NULL;
        session_free(session, NULL);
    }
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_caller_is_known_by_its_key),
        test(an_unknown_key_gets_nothing),
        test(a_server_with_another_key_is_told_nothing),
        test(each_role_has_only_its_own_methods),
        test(a_stalled_call_holds_back_its_sender_and_no_other_call),
        test(a_stream_opens_again_after_the_server_restarts),
        test(a_gap_or_a_long_silence_ends_the_session),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}
