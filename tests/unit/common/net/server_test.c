/* Listening, dialling, TLS, and the limits on connections and time. */
#include "tests/unit/common/net/rig.h"

#include "common/net/rules.h"
#include "common/net/socket.h"

#include <sys/resource.h>
#include <sys/socket.h>

#define GET_TEXT "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define LIMIT_MS 30
#define SEND_FRAME(frame) raw_send_bytes(slice_of(frame, sizeof(frame) - 1))

static const struct http_head get = { .method = "GET", .authority = "localhost", .path = "/" };

static struct http_exchange *dial_and_get(struct tls *tls, const char *host, uint64_t timeout_ms) {
    http_client_free(rig.client);
    rig.client = http_client_dial(rig.loop, tls, host, rig.port, timeout_ms);
    return http_request(rig.client, &get);
}

static void expect_dial_failure(struct tls *tls, const char *host, enum err_reason reason, const char *part) {
    struct http_exchange *exchange = dial_and_get(tls, host, reason == ERR_DEADLINE_EXCEEDED ? 200 : RIG_PATIENCE_MS);
    struct err err = rig_failure(exchange);
    assert_err(&err, reason, part);
    assert_int_equal(http_retry(exchange), HTTP_RETRY_SAFE);
    assert_int_equal(rig.arrived, 0);
    http_close(exchange);
    http_client_free(take_ptr(&rig.client));
}

static void expect_dial_from(const char *host, const char *peer_address) {
    struct http_exchange *client = dial_and_get(rig.client_tls, host, RIG_PATIENCE_MS), *server = rig_next_request();
    assert_string_equal(http_peer_address(server), peer_address);
    http_close(server);
    http_close(client);
}

static int listen_by_hand(const char *address, struct err *err) {
    int fds[SOCKET_ADDRESSES_MAX];
    int port = socket_listen(address, false, fds, err);
    rig.port = (uint16_t)port;
    return port < 0 ? -1 : fds[0];
}

static void taken_port_and_bad_addresses_get_a_sentence(void **state) {
    struct err err;
    rig_serve(false, (struct http_limits){ 0 });
    scoped(drop_mem) char *address = mem_printf("localhost:%u", rig.port);
    assert_int_equal(http_server_listen(rig.server, address, &err), -1);
    assert_err(&err, ERR_ADDRESS_IN_USE, "choose another port");
    assert_contains(err.text, strchr(address, ':') + 1);
    static const char *const bad[] = { "8443", ":8443", "localhost:", "localhost:65536", "[::1]" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(http_server_listen(rig.server, bad[i], &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, "HOST:PORT");
    }
}

static void localhost_is_both_loopback_addresses(void **state) {
    struct err err;
    scoped(drop_fd) int fd = listen_by_hand("[::1]:0", &err);
    if (fd < 0) skip();
    rig_serve(true, (struct http_limits){ 0 });
    expect_dial_from("127.0.0.1", "127.0.0.1");
    rig.arrived = rig.taken = 0;
    expect_dial_failure(rig.client_tls, "::1", ERR_UNTRUSTED_CERTIFICATE, "not for that IP address");
    rig.port = (uint16_t)http_server_listen(rig.server, "[::1]:0", &err);
    expect_dial_from("localhost", "::1");
}

static void closed_port_and_silent_server_are_told_apart(void **state) {
    struct err err;
    int fd = listen_by_hand("127.0.0.1:0", &err);
    expect_dial_failure(rig.client_tls, "localhost", ERR_DEADLINE_EXCEEDED, "handshake");
    drop_fd(&fd);
    expect_dial_failure(rig.client_tls, "localhost", ERR_UNAVAILABLE, "nothing listens on port");
    rig_serve(false, (struct http_limits){ 0 });
    expect_dial_failure(rig.client_tls, "localhost", ERR_UNAVAILABLE, "TLS failed");
}

static void certificate_must_be_trusted_and_for_the_name(void **state) {
    rig_serve(true, (struct http_limits){ 0 });
    /* This is its common name, which does not count. */
    expect_dial_failure(rig.client_tls, "other.localhost", ERR_UNTRUSTED_CERTIFICATE, "not for other.localhost");
    expect_dial_failure(rig.client_tls, ".localhost", ERR_INVALID_ARGUMENT, "not a host name");
    struct err err;
    rig_make_certificate(rig.certificate_file, rig.key_file);
    const char *const authorities[] = { rig.certificate_file, NULL };
    for (size_t i = 0; i < COUNT_OF(authorities); i++) {
        struct tls *tls = tls_client_new(authorities[i], &err);
        expect_dial_failure(tls, "localhost", ERR_UNTRUSTED_CERTIFICATE, "not trusted");
        tls_free(tls);
    }
}

static void unusable_key_files_get_a_sentence(void **state) {
    struct err err;
    scoped(drop_mem) char *other = mem_printf("%s/other.pem", rig.dir);
    assert_null(tls_client_new(other, &err));
    assert_err(&err, ERR_INVALID_ARGUMENT, "other.pem (No such file or directory)");
    rig_make_certificate(other, rig.key_file);
    struct identity identity;
    assert_int_equal(identity_load(rig.certificate_file, rig.key_file, &identity, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "the certificate's own key");
    assert_int_equal(identity_load(rig.key_file, rig.key_file, &identity, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "cannot load the certificate");
}

static void plain_http_to_the_tls_port_is_told_what_to_do(void **state) {
    rig_serve(true, (struct http_limits){ 0 });
    raw_open(rig_connect());
    raw_send("DELETE / HTTP/1.1\r\nHost: a\r\n\r\n");
    raw_expect("HTTP/1.1 400 Bad Request\r\n");
    assert_contains(raw_rest(), "use https://");
}

static void connections_over_the_limit_wait_their_turn(void **state) {
    rig_serve(false, (struct http_limits){ .connections = 1, .rest_ms = 60000 });
    int first = rig_connect();
    raw_open(rig_connect());
    raw_send(GET_TEXT);
    rig_pass_ms(LIMIT_MS);
    assert_int_equal(rig.arrived, 0);
    drop_fd(&first);
    UNTIL(rig.arrived == 1);
}

static void idle_connection_makes_way_but_a_busy_one_does_not(void **state) {
    rig_serve(false, (struct http_limits){ .connections = 1, .rest_ms = 1 });
    scoped(drop_fd) int idle = rig_connect();
    raw_open(rig_connect());
    raw_send(GET_TEXT);
    UNTIL(rig.arrived == 1);
    char byte;
    assert_int_equal(read(idle, &byte, 1), 0);

    scoped(drop_fd) int third = rig_connect();
    assert_int_equal(write(third, GET_TEXT, strlen(GET_TEXT)), strlen(GET_TEXT));
    rig_pass_ms(3 * LIMIT_MS);
    assert_int_equal(rig.arrived, 1);
}

static void server_outlasts_a_lack_of_descriptors(void **state) {
    rig_serve(false, (struct http_limits){ 0 });
    raw_open(rig_connect());
    raw_send(GET_TEXT);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
    int turns = 0;
    for (uint64_t end_ms = clock_monotonic_ms() + LIMIT_MS; clock_monotonic_ms() < end_ms; turns++) loop_turn(rig.loop);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(rig.arrived, 0);
    assert_in_range(turns, 0, 5 * LIMIT_MS); /* It slept rather than spun. */
    UNTIL(rig.arrived == 1);
}

static void silent_handshake_is_cut_off(void **state) {
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    rig_serve(true, (struct http_limits){ .handshake_ms = LIMIT_MS });
    http_server_adopt(rig.server, pair[0]);
    raw_open(pair[1]);
    assert_string_equal(raw_rest(), "");
}

static void trickled_head_gets_408(void **state) {
    rig_serve(false, (struct http_limits){ .head_ms = LIMIT_MS });
    raw_open(rig_connect());
    raw_send("GET /");
    UNTIL((raw_send("a"), raw_listen()));
    raw_expect("HTTP/1.1 408 ");
}

static void only_a_connection_without_a_request_is_idle(void **state) {
    rig_serve(false, (struct http_limits){ .idle_ms = LIMIT_MS, .head_ms = LIMIT_MS, .linger_ms = LIMIT_MS });
    raw_open(rig_connect());
    raw_send(GET_TEXT);
    struct http_exchange *exchange = rig_next_request();
    rig_pass_ms(3 * LIMIT_MS);
    http_reply(exchange, 204, HTTP_NO_FIELDS, slice_str(""));
    assert_string_equal(raw_rest(), "HTTP/1.1 204 No Content\r\n\r\n");
    UNTIL((raw_send("x"), rig.raw.write_errno)); /* The lingering ends too. */
}

static size_t respond_with_more_than_fits(void) {
    raw_open(rig_connect());
    raw_send("GET / HTTP/1.0\r\n\r\n");
    struct http_exchange *exchange = rig_next_request();
    http_respond(exchange, STREAMED_OK);
    return rig_overfill(exchange);
}

static void client_that_never_reads_is_cut_off(void **state) {
    rig_serve(false, (struct http_limits){ .drain_ms = LIMIT_MS });
    respond_with_more_than_fits();
    UNTIL((raw_send("x"), rig.raw.write_errno));
    UNTIL(raw_listen());
    assert_true(rig.raw_failed);
}

static void slow_reader_keeps_what_the_kernel_still_holds_for_it(void **state) {
    rig_serve(false, (struct http_limits){ .idle_ms = LIMIT_MS, .linger_ms = LIMIT_MS });
    size_t sent = respond_with_more_than_fits();
    for (bool over = false; !over; rig_pass_ms(2 * LIMIT_MS)) {
        raw_send("x"); /* A closed socket would answer with a reset. */
        over = raw_listen();
    }
    raw_expect("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n");
    assert_int_equal(strlen(raw_rest()), sent);
}

static void expect_goaway_and_end(void) {
    UNTIL(raw_listen());
    assert_non_null(memmem(rig.heard.ptr, rig.heard.len, "\0\0\x08\x07\0\0\0\0\0", 9));
    assert_int_equal(rig.arrived, 0);
}

static void pings_do_not_keep_an_idle_http2_connection(void **state) {
    rig_serve(true, (struct http_limits){ .idle_ms = LIMIT_MS, .drain_ms = 4 * LIMIT_MS });
    raw_open_http2();
    UNTIL((SEND_FRAME("\0\0\x08\x06\0\0\0\0\0pingping"), raw_listen()));
    expect_goaway_and_end();
}

static void unfinished_http2_head_is_cut_off(void **state) {
    rig_serve(true, (struct http_limits){ .head_ms = LIMIT_MS });
    raw_open_http2();
    SEND_FRAME("\0\0\x01\x01\0\0\0\0\x01\x82"); /* HEADERS with ":method: GET", and no END_HEADERS. */
    expect_goaway_and_end();
}

static void date_is_in_the_fixed_format(void **state) {
    struct head_date cache = { 0 };
    assert_string_equal(head_date(&cache, 0), "Thu, 01 Jan 1970 00:00:00 GMT");
    assert_string_equal(head_date(&cache, 784111777), "Sun, 06 Nov 1994 08:49:37 GMT");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(taken_port_and_bad_addresses_get_a_sentence),
        RIG_TEST(localhost_is_both_loopback_addresses),
        RIG_TEST(closed_port_and_silent_server_are_told_apart),
        RIG_TEST(certificate_must_be_trusted_and_for_the_name),
        RIG_TEST(unusable_key_files_get_a_sentence),
        RIG_TEST(plain_http_to_the_tls_port_is_told_what_to_do),
        RIG_TEST(connections_over_the_limit_wait_their_turn),
        RIG_TEST(idle_connection_makes_way_but_a_busy_one_does_not),
        RIG_TEST(server_outlasts_a_lack_of_descriptors),
        RIG_TEST(silent_handshake_is_cut_off),
        RIG_TEST(trickled_head_gets_408),
        RIG_TEST(only_a_connection_without_a_request_is_idle),
        RIG_TEST(client_that_never_reads_is_cut_off),
        RIG_TEST(slow_reader_keeps_what_the_kernel_still_holds_for_it),
        RIG_TEST(pings_do_not_keep_an_idle_http2_connection),
        RIG_TEST(unfinished_http2_head_is_cut_off),
        cmocka_unit_test(date_is_in_the_fixed_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
