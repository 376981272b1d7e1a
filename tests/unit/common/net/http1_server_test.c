/* The HTTP/1.1 server against raw bytes. */
#include "tests/unit/common/net/rig.h"

#include "common/net/rules.h"

#include <sys/socket.h>

#define HOST " HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED "POST /" HOST "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "GET /" HOST "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
#define OK_AND_CLOSE "HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\nok"

static void send_on_new_connection(const char *text) {
    if (!rig.server) rig_serve(false, (struct http_limits){ 0 });
    raw_open(rig_connect());
    raw_send(text);
}

static struct http_exchange *request(const char *text) {
    send_on_new_connection(text);
    return rig_next_request();
}

static void reply_ok(struct http_exchange *exchange) { http_reply(exchange, 200, HTTP_NO_FIELDS, slice_str("ok")); }

static void malformed_or_ambiguous_heads_get_400_and_reach_nobody(void **state) {
    static const char *const heads[] = {
        "POST /" HOST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n",
        "POST /" HOST "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n",
        "POST /" HOST "Content-Length: 5\r\nContent-Length: 5\r\n\r\n",
        "POST /" HOST "Content-Length: 5, 5\r\n\r\n",
        "POST /" HOST "Content-Length: +5\r\n\r\n",
        "POST /" HOST "Content-Length:\r\n\r\n",
        "POST /" HOST "Content-Length: 9223372036854775808\r\n\r\n",
        "POST /" HOST "Content-Length : 5\r\n\r\n",
        "POST /" HOST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        "POST /" HOST "Transfer-Encoding: identity\r\n\r\n",
        "POST /" HOST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
        "POST /" HOST "Transfer-Encoding:\r\n chunked\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        "GET /" HOST "A: b\r\n\tc\r\n\r\n",
        "GET /" HOST "A: b\nC: d\r\n\r\n",
        "GET /" HOST "A: b\rC: d\r\n\r\n",
        "GET /" HOST "A: \x01\r\n\r\n",
        "GET /" HOST ": b\r\n\r\n",
        "GET /" HOST "Host: b\r\n\r\n",
        "GET / HTTP/1.1\nHost: a\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a@b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
        "GET https://b/" HOST "\r\n",
        "GET ftp://a/" HOST "\r\n",
        "CONNECT a:443" HOST "\r\n",
        "GET / HTTP/2.0\r\nHost: a\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "\x16\x03\x01",
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        send_on_new_connection(heads[i]);
        UNTIL(raw_listen() || rig.arrived);
        if (rig.arrived) fail_msg("accepted: %s", heads[i]);
        raw_expect("HTTP/1.1 400 Bad Request\r\n");
        assert_contains(raw_rest(), "connection: close");
    }
}

static void malformed_chunks_fail_the_request(void **state) {
    static const char *const bodies[] = { "2\r\nabX\r\n0\r\n\r\n", "2\nab\r\n0\r\n\r\n",
                                          "2\r\nab\n0\r\n\r\n",    "-1\r\n",
                                          "10000000000000000\r\n", "0\r\nno colon\r\n\r\n" };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct http_exchange *exchange = request(CHUNKED);
        raw_send(bodies[i]);
        struct err err = rig_failure(exchange);
        assert_err(&err, ERR_MALFORMED, "not valid HTTP/1.1");
        reply_ok(exchange);
        raw_expect("HTTP/1.1 400 ");
        assert_null(strstr(raw_rest(), "200 OK"));
    }
}

static void request_may_arrive_a_byte_at_a_time(void **state) {
    send_on_new_connection("");
    const char *text = "\r\nPOST https://A?q" HOST "X-Long:  one two \r\nEmpty:\r\nConnection: X-Hop\r\nX-Hop: 1\r\n"
                       "Keep-Alive: 5\r\nTE: gzip\r\nTransfer-Encoding: Chunked\r\n\r\n"
                       "3;x=y\r\nabc\r\n2\r\nde\r\n0\r\nSum: 5\r\n\r\n";
    for (const char *byte = text; *byte; byte++) {
        raw_send_bytes(slice_of(byte, 1));
        loop_turn(rig.loop);
    }
    struct http_exchange *exchange = rig_next_request();
    const struct http_head *head = http_head(exchange);
    assert_string_equal(head->path, "/?q");
    assert_string_equal(head->authority, "a");
    assert_int_equal(head->fields.count, 2);
    assert_string_equal(http_field(head->fields, "x-long"), "one two");
    assert_string_equal(http_field(head->fields, "empty"), "");
    assert_string_equal(rig_body(exchange), "abcde");
    assert_string_equal(http_field(http_trailers(exchange), "sum"), "5");
    http_close(exchange);
}

/* Answers what has arrived, and returns whether the connection is over. */
static bool serve_only_clean_heads(void) {
    while (rig.taken < rig.arrived) {
        struct http_exchange *exchange = rig_next_request();
        struct http_fields fields = http_head(exchange)->fields;
        for (size_t i = 0; i < fields.count; i++) assert_true(head_may_send(fields.items[i], &(struct slice){ 0 }));
        reply_ok(exchange);
    }
    return raw_listen();
}

static void any_one_wrong_byte_yields_a_clean_head_or_none(void **state) {
    static const char text[] = CHUNKED "1;a\r\nb\r\n0\r\nC: d\r\n\r\nPUT http://a/?" HOST
                                       "Cookie: e\r\nF:\r\nContent-Length: 1\r\n\r\ng" UPGRADE;
    static const char wrong[] = { '\0', '\r', '\n', ' ', ':', '\x7f', '\xff' };
    rig_serve(false, (struct http_limits){ 0 });
    for (size_t i = 0; i < (sizeof text - 1) * sizeof wrong; i++) {
        char damaged[sizeof text];
        memcpy(damaged, text, sizeof text);
        damaged[i / sizeof wrong] = wrong[i % sizeof wrong];
        int pair[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
        http_server_adopt(rig.server, pair[0]);
        raw_open(pair[1]);
        raw_send_bytes(slice_of(damaged, sizeof text - 1));
        for (int turns = 0; turns < 3 && !serve_only_clean_heads(); turns++) loop_turn(rig.loop);
        assert_int_equal(shutdown(rig.raw.fd, SHUT_WR), 0);
        UNTIL(serve_only_clean_heads());
    }
    assert_true(rig.arrived > 2 * sizeof text);
}

static void field_count_is_bounded(void **state) {
    scoped(buf_free) struct buf head = { 0 };
    buf_printf(&head, "GET /" HOST);
    for (int i = 0; i < HTTP_FIELDS_MAX; i++) buf_printf(&head, "f%d: v\r\n", i);
    send_on_new_connection(buf_cstr(&head));
    raw_send("\r\n");
    reply_ok(rig_next_request());
    raw_expect(OK);
    raw_send(buf_cstr(&head));
    raw_send("one: more\r\n\r\n");
    raw_expect("HTTP/1.1 431 ");
}

static void connection_options_are_bounded_together(void **state) {
    char commas[129] = { 0 };
    memset(commas, ',', sizeof commas - 1);
    scoped(drop_mem) char *head = mem_printf("GET /" HOST "Connection: %s\r\nConnection: %s", commas, commas);
    send_on_new_connection(head);
    raw_send("\r\n\r\n");
    reply_ok(rig_next_request());
    raw_expect(OK);
    raw_send(head);
    raw_send(",\r\n\r\n");
    raw_expect("HTTP/1.1 431 ");
}

static void bytes_that_are_not_kept_are_bounded_too(void **state) {
    static char filler[3 * HTTP_HEAD_BYTES_MAX];
    memset(filler, ' ', sizeof filler - 1);
    send_on_new_connection("GET /" HOST "A:");
    raw_send(filler);
    raw_expect("HTTP/1.1 431 ");

    memset(filler, 'x', sizeof filler - 1);
    struct http_exchange *exchange = request(CHUNKED "1;");
    raw_send(filler);
    assert_int_equal(rig_failure(exchange).reason, ERR_TOO_BIG);
    http_close(exchange);
}

static void pipelined_requests_are_served_one_at_a_time(void **state) {
    struct http_exchange *exchange =
        request("POST /1" HOST "Content-Length: 3\r\n\r\nabc"
                "HEAD /2" HOST "\r\nGET /3" HOST "Connection: close\r\n\r\nGET /4" HOST "\r\n");
    assert_string_equal(rig_body(exchange), "abc");
    rig_pass_ms(10);
    assert_int_equal(rig.arrived, 1);
    reply_ok(exchange);
    reply_ok(rig_next_request());
    exchange = rig_next_request();
    assert_string_equal(http_head(exchange)->path, "/3");
    reply_ok(exchange);
    assert_string_equal(raw_rest(), OK "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n" OK_AND_CLOSE);
    assert_int_equal(rig.arrived, 3);
}

static void next_request_waits_until_the_last_response_is_read(void **state) {
    struct http_exchange *exchange = request("GET /1" HOST "\r\nGET /2" HOST "\r\n");
    http_respond(exchange, STREAMED_OK);
    rig_overfill(exchange);
    rig_pass_ms(10);
    assert_int_equal(rig.arrived, 1);
    UNTIL(raw_listen() || rig.arrived == 2);
    assert_int_equal(rig.arrived, 2);
}

static void continue_is_sent_only_when_the_body_is_wanted(void **state) {
    const char *head = "POST /" HOST "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n";
    struct http_exchange *exchange = request(head);
    assert_int_equal(http_head(exchange)->fields.count, 0);
    assert_int_equal(http_peek(exchange, &(struct slice){ 0 }, &(struct err){ 0 }), HTTP_WAIT);
    raw_expect("HTTP/1.1 100 Continue\r\n\r\n");
    raw_send("hi");
    assert_string_equal(rig_body(exchange), "hi");
    reply_ok(exchange);
    raw_expect(OK);

    reply_ok(request(head));
    assert_string_equal(raw_rest(), OK_AND_CLOSE);
}

static void client_that_reads_only_after_uploading_gets_the_early_answer(void **state) {
    static uint8_t block[MIB];
    reply_ok(request("POST /" HOST "Content-Length: 16777216\r\n\r\n"));
    for (int i = 0; i < 16; i++) raw_send_bytes(slice_of(block, sizeof block));
    assert_int_equal(rig.raw.write_errno, 0);
    assert_string_equal(raw_rest(), OK_AND_CLOSE);
}

static void http_1_0_keeps_the_connection_only_if_it_asks_and_the_length_is_known(void **state) {
    reply_ok(request("GET / HTTP/1.0\r\n\r\n"));
    assert_string_equal(raw_rest(), OK_AND_CLOSE);

    const char *head = "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n";
    reply_ok(request(head));
    raw_expect("HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: keep-alive\r\n\r\nok");
    raw_send(head);
    struct http_exchange *exchange = rig_next_request();
    http_respond(exchange, STREAMED_OK);
    http_send(exchange, slice_str("all"));
    http_finish(exchange, HTTP_FIELDS({ "lost", "1" }));
    assert_string_equal(raw_rest(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nall");
    assert_false(rig.raw_failed);
    http_close(exchange);
}

static void abandoned_response_without_framing_ends_in_a_reset(void **state) {
    struct http_exchange *exchange = request("GET / HTTP/1.0\r\n\r\n");
    http_respond(exchange, STREAMED_OK);
    http_send(exchange, slice_str("half"));
    http_close(exchange);
    UNTIL(raw_listen());
    assert_true(rig.raw_failed);
}

static void client_that_goes_is_noticed_while_its_body_is_not_read(void **state) {
    static uint8_t block[64 * KIB];
    for (int reset = 0; reset < 2; reset++) {
        struct http_exchange *exchange = request("POST /" HOST "Content-Length: 9999999\r\n\r\n");
        raw_send_bytes(slice_of(block, sizeof block));
        rig_pass_ms(10);
        raw_send("unread");
        raw_close(reset);
        UNTIL(http_peer_closed(exchange));
        assert_int_equal(rig_failure(exchange).reason, ERR_UNAVAILABLE);
        http_close(exchange);
    }
}

static void upgrade_passes_bytes_until_each_side_ends(void **state) {
    struct http_exchange *exchange = request(UPGRADE "early");
    assert_string_equal(http_head(exchange)->upgrade, "websocket");
    assert_int_equal(http_peek(exchange, &(struct slice){ 0 }, &(struct err){ 0 }), HTTP_WAIT);
    http_respond(exchange, &(struct http_head){ .status = 101, .upgrade = "websocket" });
    raw_expect("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n");
    raw_send(" late");
    assert_int_equal(shutdown(rig.raw.fd, SHUT_WR), 0);
    assert_string_equal(rig_body(exchange), "early late");
    http_send(exchange, slice_str("bye"));
    http_finish(exchange, HTTP_NO_FIELDS);
    http_close(exchange);
    assert_string_equal(raw_rest(), "bye");
    assert_false(rig.raw_failed);
}

static void declined_upgrade_leaves_an_ordinary_connection(void **state) {
    struct http_exchange *exchange = request(UPGRADE "GET /" HOST "Connection: upgrade\r\nUpgrade: h2c\r\n\r\n");
    reply_ok(exchange);
    raw_expect(OK);
    exchange = rig_next_request();
    assert_null(http_head(exchange)->upgrade);
    http_respond(exchange, &(struct http_head){ .status = 101, .upgrade = "h2c" });
    assert_string_equal(raw_rest(), "");
    http_close(exchange);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(malformed_or_ambiguous_heads_get_400_and_reach_nobody),
        RIG_TEST(malformed_chunks_fail_the_request),
        RIG_TEST(request_may_arrive_a_byte_at_a_time),
        RIG_TEST(any_one_wrong_byte_yields_a_clean_head_or_none),
        RIG_TEST(field_count_is_bounded),
        RIG_TEST(connection_options_are_bounded_together),
        RIG_TEST(bytes_that_are_not_kept_are_bounded_too),
        RIG_TEST(pipelined_requests_are_served_one_at_a_time),
        RIG_TEST(next_request_waits_until_the_last_response_is_read),
        RIG_TEST(continue_is_sent_only_when_the_body_is_wanted),
        RIG_TEST(client_that_reads_only_after_uploading_gets_the_early_answer),
        RIG_TEST(http_1_0_keeps_the_connection_only_if_it_asks_and_the_length_is_known),
        RIG_TEST(abandoned_response_without_framing_ends_in_a_reset),
        RIG_TEST(client_that_goes_is_noticed_while_its_body_is_not_read),
        RIG_TEST(upgrade_passes_bytes_until_each_side_ends),
        RIG_TEST(declined_upgrade_leaves_an_ordinary_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
