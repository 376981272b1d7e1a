/* The HTTP/1.1 client against raw bytes, as an app that cannot be trusted might send them. */
#include "tests/unit/common/net/rig.h"

#include "common/net/socket.h"

#include <sys/socket.h>

#define GET_TEXT "GET / HTTP/1.1\r\nhost: a\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define SWITCH "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

static const struct http_head get = { .method = "GET", .authority = "a", .path = "/" };
static const struct http_head upgrade = { .method = "GET", .authority = "a", .path = "/", .upgrade = "websocket" };
static const struct http_head post = { .method = "POST", .authority = "a", .path = "/", .length = HTTP_LENGTH_UNKNOWN };

static struct http_exchange *request_on_new_connection(const struct http_head *head) {
    int fds[SOCKET_ADDRESSES_MAX];
    struct err err;
    int port = socket_listen("127.0.0.1:0", false, fds, &err);
    assert_ok(port, &err);
    rig.port = (uint16_t)port;
    http_client_free(rig.client);
    rig.client = http_client_adopt(rig.loop, rig_connect(), 11);
    int fd = -1;
    UNTIL((fd = accept4(fds[0], NULL, NULL, SOCK_CLOEXEC)) >= 0);
    raw_open(fd);
    drop_fd(&fds[0]);
    return http_request(rig.client, head);
}

static struct http_exchange *answered_with(const char *response) {
    struct http_exchange *exchange = request_on_new_connection(&get);
    raw_expect(GET_TEXT);
    raw_send(response);
    return exchange;
}

static void malformed_or_ambiguous_responses_fail(void **state) {
    static const char *const responses[] = {
        OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        OK "Transfer-Encoding: gzip\r\n\r\n",
        OK "A: b\r\n c\r\n\r\n",
        OK "A: b\n\n",
        OK "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        "HTTP/1.1 600 Odd\r\n\r\n",
        "HTTP/1.1 099 Odd\r\n\r\n",
        "SSH-2.0-OpenSSH\r\n",
        SWITCH,
    };
    for (size_t i = 0; i < COUNT_OF(responses); i++) {
        struct http_exchange *exchange = answered_with(responses[i]);
        assert_int_equal(rig_failure(exchange).reason, ERR_MALFORMED);
        http_close(exchange);
        assert_false(http_client_ready(rig.client));
    }
}

static void connection_is_reused_only_after_a_clean_exchange(void **state) {
    static const struct {
        const char *response;
        bool reusable;
    } cases[] = {
        { OK "Content-Length: 2\r\n\r\nok", true },
        { OK "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", true },
        { "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" OK "Content-Length: 2\r\n\r\nok", true },
        { "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok", true },
        { "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", false },
        { OK "Connection: close\r\nContent-Length: 2\r\n\r\nok", false },
        { OK "Content-Length: 2\r\n\r\nok" OK "Content-Length: 6\r\n\r\nforged", false },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_exchange *exchange = answered_with(cases[i].response);
        assert_string_equal(rig_body(exchange), "ok");
        assert_int_equal(http_head(exchange)->fields.count, 0);
        assert_false(http_client_ready(rig.client));
        http_close(exchange);
        assert_int_equal(http_client_ready(rig.client), cases[i].reusable);
        assert_int_equal(http_client_traffic(rig.client).sent_bytes, strlen(GET_TEXT));
        assert_int_equal(http_client_traffic(rig.client).received_bytes, strlen(cases[i].response));
    }
}

static void bytes_on_an_idle_connection_end_it(void **state) {
    struct http_exchange *exchange = answered_with("HTTP/1.1 204 No Content\r\n\r\n");
    assert_string_equal(rig_body(exchange), "");
    http_close(exchange);
    assert_true(http_client_ready(rig.client));
    raw_send(OK);
    assert_string_equal(raw_rest(), "");
    assert_false(http_client_ready(rig.client));
}

static void interim_responses_are_bounded(void **state) {
    struct http_exchange *exchange = answered_with("");
    for (int i = 0; i < 17; i++) raw_send("HTTP/1.1 102 Processing\r\n\r\n");
    struct err err = rig_failure(exchange);
    assert_err(&err, ERR_TOO_BIG, "interim");
    http_close(exchange);
}

static void only_a_clean_close_completes_a_body_and_only_one_without_framing(void **state) {
    static const struct {
        const char *response;
        bool reset, complete;
    } cases[] = {
        { OK "\r\nbody", false, true },
        { OK "\r\nbody", true, false },
        { OK "Content-Length: 5\r\n\r\nbody", false, false },
        { OK "Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n", false, false },
        { OK, false, false },
        { "", false, false },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_exchange *exchange = answered_with(cases[i].response);
        raw_close(cases[i].reset);
        if (cases[i].complete)
            assert_string_equal(rig_body(exchange), "body");
        else
            assert_int_equal(rig_failure(exchange).reason, ERR_UNAVAILABLE);
        assert_int_equal(http_retry(exchange), HTTP_RETRY_NEVER);
        http_close(exchange);
    }
}

static void response_is_read_to_its_end_after_the_app_has_closed(void **state) {
    static char body[80 * KIB + 1];
    memset(body, 'x', sizeof body - 1);
    struct http_exchange *exchange = answered_with(OK "\r\n");
    raw_send(body);
    rig_pass_ms(10);
    raw_send("tail");
    raw_close(false);
    rig_pass_ms(10);
    assert_int_equal(strlen(rig_body(exchange)), sizeof body - 1 + 4);
    http_close(exchange);
}

static void early_answer_is_read_although_sending_fails(void **state) {
    struct http_exchange *exchange = request_on_new_connection(&post);
    rig_fill(exchange);
    raw_send("HTTP/1.1 413 Too Big\r\nContent-Length: 2\r\n\r\nno");
    raw_close(false); /* With unread input, so it resets. */
    assert_string_equal(rig_body(exchange), "no");
    UNTIL(http_peer_closed(exchange));
    http_close(exchange);
}

static void unfinished_request_spoils_the_connection(void **state) {
    struct http_exchange *exchange = request_on_new_connection(&post);
    http_send(exchange, slice_str("0123456789abcdef"));
    raw_expect("POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n10\r\n0123456789abcdef\r\n");
    raw_send(OK "Content-Length: 0\r\n\r\n");
    assert_string_equal(rig_body(exchange), "");
    http_close(exchange);
    assert_string_equal(raw_rest(), "");
}

static void upgrade_passes_bytes_until_each_side_ends(void **state) {
    struct http_exchange *exchange = request_on_new_connection(&upgrade);
    raw_expect("GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n");
    raw_send(SWITCH "hello");
    assert_string_equal(rig_head(exchange)->upgrade, "websocket");
    assert_int_equal(shutdown(rig.raw.fd, SHUT_WR), 0);
    assert_string_equal(rig_body(exchange), "hello");
    size_t sent = rig_overfill(exchange);
    assert_int_equal(strlen(raw_rest()), sent);
    assert_false(rig.raw_failed);
}

static void declined_upgrade_lets_no_bytes_through(void **state) {
    struct http_exchange *exchange = request_on_new_connection(&upgrade);
    raw_expect("GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n");
    raw_send(OK "Content-Length: 0\r\n\r\n");
    assert_string_equal(rig_body(exchange), "");
    http_send(exchange, slice_str("GET /smuggled HTTP/1.1\r\n\r\n"));
    http_close(exchange);
    http_close(http_request(rig.client, &get));
    assert_string_equal(raw_rest(), GET_TEXT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(malformed_or_ambiguous_responses_fail),
        RIG_TEST(connection_is_reused_only_after_a_clean_exchange),
        RIG_TEST(bytes_on_an_idle_connection_end_it),
        RIG_TEST(interim_responses_are_bounded),
        RIG_TEST(only_a_clean_close_completes_a_body_and_only_one_without_framing),
        RIG_TEST(response_is_read_to_its_end_after_the_app_has_closed),
        RIG_TEST(early_answer_is_read_although_sending_fails),
        RIG_TEST(unfinished_request_spoils_the_connection),
        RIG_TEST(upgrade_passes_bytes_until_each_side_ends),
        RIG_TEST(declined_upgrade_lets_no_bytes_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
