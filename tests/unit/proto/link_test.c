#include "proto/link.h"
#include "tests/unit/proto/calls.h"

#include <sys/eventfd.h>

static struct link_server *server;
static struct link_client *client;
static struct call *accepted;
static char *address;

static void on_accept(void *ctx, struct call *call) { accepted = call; }

static void connect_with(bool accept_fds) {
    link_client_free(client);
    client = link_client_new(loop, &(struct link_client_options){ address, "the peer", 1, MIB, accept_fds });
}

static int set_up(void **state) {
    start_loop(state);
    struct err err;
    address = mem_printf("unix:/tmp/bothy-link-test-%d", getpid());
    server = link_server_new(loop, address, getuid(), on_accept, NULL, &err);
    connect_with(true);
    return server ? 0 : -1;
}

static int tear_down(void **state) {
    link_client_free(take_ptr(&client));
    link_server_free(server);
    (void)unlink(text_after(address, "unix:"));
    free(address);
    return stop_loop(state);
}

static struct call *open_call(struct call **ret_server) {
    CallHeader header = CALL_HEADER_INIT;
    header.tenant = "acme";
    struct call *call = link_client_call(client, METHOD_PROCESS_EXEC, &header);
    turn_until(accepted);
    *ret_server = take_ptr(&accepted);
    assert_string_equal(call_header(*ret_server)->tenant, "acme");
    return call;
}

static void a_finished_call_leaves_its_connection_for_the_next(void **state) {
    for (int i = 0; i < 3; i++) {
        struct call *far, *near = open_call(&far);
        (void)unlink(text_after(address, "unix:")); /* So that no second connection can be made. */
        call_send_bytes(near, slice_str("ask"));
        call_finish(near);
        assert_receives(far, "ask");
        assert_ends(far, ERR_NONE, "");
        call_send_bytes(far, slice_str("part"));
        call_refuse(far, ERR_DISK_FULL, "no room");
        assert_receives(near, "part");
        assert_ends(near, ERR_DISK_FULL, "no room");
        call_close(near, NULL);
    }
}

static void a_reader_that_stalls_holds_the_sender_back(void **state) {
    struct call *far, *near = open_call(&far);
    assert_back_pressure(near, far);
    assert_back_pressure(far, near);
    call_close(near, NULL);
    call_close(far, NULL);
}

static void cancelling_reaches_a_server_that_is_not_reading(void **state) {
    struct call *far, *near = open_call(&far);
    static const uint8_t block[MIB];
    for (int i = 0; i < 4; i++) call_send_bytes(near, slice_of(block, sizeof block));
    turn_a_while();
    call_close(near, NULL);
    turn_until(call_peer_closed(far));
    assert_false(call_peer_broke(far));
    assert_ends(far, ERR_CANCELED, "");
    call_close(far, NULL);
}

static void assert_breaks(struct call *far) {
    turn_until(call_peer_closed(far));
    assert_true(call_peer_broke(far));
    call_close(far, NULL);
}

static void a_client_that_breaks_dies_or_leaves_has_not_cancelled(void **state) {
    struct call *far, *near = open_call(&far);
    call_break(near);
    assert_breaks(far);
    near = open_call(&far);
    connect_with(true); /* Which closes the first client's sockets. */
    assert_breaks(far);
    call_close(near, NULL);
    near = open_call(&far);
    link_client_begin_leaving(client);
    call_close(near, NULL);
    assert_breaks(far);
}

static void a_broken_connection_is_never_a_success(void **state) {
    struct call *far, *near = open_call(&far);
    link_server_free(take_ptr(&server));
    assert_true(call_peer_broke(far));
    assert_ends(near, ERR_UNAVAILABLE, "the peer");
    call_close(near, NULL);
    call_close(far, NULL);
    near = link_client_call(client, METHOD_PROCESS_EXEC, NULL);
    assert_ends(near, ERR_UNAVAILABLE, "cannot reach the peer");
    call_close(near, NULL);
}

static void an_oversized_answer_ends_the_call(void **state) {
    struct call *far, *near = open_call(&far);
    static const uint8_t block[MIB + 1];
    call_send_bytes(far, slice_of(block, sizeof block));
    assert_ends(near, ERR_UNAVAILABLE, "over the limit of 1 MiB");
    call_close(near, NULL);
    call_close(far, NULL);
}

static void a_descriptor_is_taken_only_from_a_trusted_peer(void **state) {
    for (int trusted = 0; trusted < 2; trusted++) {
        connect_with(trusted);
        struct call *far, *near = open_call(&far);
        call_attach_fd(far, eventfd(7, EFD_CLOEXEC));
        call_send_bytes(far, slice_str("here"));
        call_close(far, NULL);
        assert_receives(near, "here");
        scoped(drop_fd) int fd = call_take_fd(near);
        eventfd_t value = 0;
        (void)eventfd_read(fd, &value);
        assert_int_equal(value, trusted ? 7 : 0);
        call_close(near, NULL);
    }
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_finished_call_leaves_its_connection_for_the_next),
        test(a_reader_that_stalls_holds_the_sender_back),
        test(cancelling_reaches_a_server_that_is_not_reading),
        test(a_client_that_breaks_dies_or_leaves_has_not_cancelled),
        test(a_broken_connection_is_never_a_success),
        test(an_oversized_answer_ends_the_call),
        test(a_descriptor_is_taken_only_from_a_trusted_peer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
