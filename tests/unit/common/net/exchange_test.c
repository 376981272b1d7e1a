/* Our client against our server. What does not depend on the version runs in both. */
#include "tests/unit/common/net/rig.h"

#define GET (&(struct http_head){ .method = "GET", .authority = "localhost", .path = "/" })
#define POST(len) (&(struct http_head){ .method = "POST", .authority = "localhost", .path = "/", .length = (len) })

static int setup_http1(void **state) {
    int rc = rig_setup(state);
    rig_serve(false, (struct http_limits){ 0 });
    rig.client = http_client_adopt(rig.loop, rig_connect(), 11);
    return rc;
}

static int setup_http2(void **state) {
    int rc = rig_setup(state);
    rig_serve(true, (struct http_limits){ .streams = 4, .linger_ms = 100 });
    rig.client = http_client_dial(rig.loop, rig.client_tls, "localhost", rig.port, RIG_PATIENCE_MS);
    return rc;
}

static void round_trip(void) {
    struct http_exchange *client = http_request(rig.client, GET);
    http_reply(rig_next_request(), 200, HTTP_NO_FIELDS, slice_str("hello"));
    assert_string_equal(rig_body(client), "hello");
    http_close(client);
}

static void heads_arrive_as_they_were_sent(void **state) {
    struct http_exchange *client =
        http_request(rig.client, &(struct http_head){ .method = "PUT",
                                                      .authority = "Example.test:8",
                                                      .path = "/a%20b?c=d",
                                                      .fields = HTTP_FIELDS({ "cookie", "a=1" }, { "te", "trailers" },
                                                                            { "cookie", "b=2" }, { "x-empty", "" }) });
    struct http_exchange *server = rig_next_request();
    const struct http_head *head = http_head(server);
    assert_string_equal(head->method, "PUT");
    assert_string_equal(head->authority, "example.test:8");
    assert_string_equal(head->path, "/a%20b?c=d");
    assert_int_equal(head->length, 0);
    assert_int_equal(head->fields.count, 3);
    assert_string_equal(http_field(head->fields, "cookie"), "a=1; b=2");
    assert_string_equal(http_field(head->fields, "te"), "trailers");
    assert_string_equal(http_field(head->fields, "x-empty"), "");
    assert_string_equal(http_peer_address(server), "127.0.0.1");
    assert_int_equal(http_version(server), http_version(client));

    http_reply(server, 201, HTTP_FIELDS({ "set-cookie", "a=1" }, { "set-cookie", "b=2" }), slice_str("made"));
    assert_string_equal(rig_body(client), "made");
    head = http_head(client);
    assert_int_equal(head->status, 201);
    assert_int_equal(head->length, 4);
    assert_int_equal(head->fields.count, 3);
    assert_contains(http_field(head->fields, "date"), " GMT");
    http_close(client);
    round_trip();
}

static void text_cannot_forge_a_field_or_a_request(void **state) {
    struct http_exchange *client = http_request(
        rig.client, &(struct http_head){ .method = "GET", .authority = "a", .path = "/ HTTP/1.1\r\nx: y" });
    struct err err = rig_failure(client);
    assert_err(&err, ERR_MALFORMED, "path is invalid");
    http_close(client);

    client = http_request(rig.client, GET);
    http_reply(rig_next_request(), 200,
               HTTP_FIELDS({ "a", "1\r\nforged: 1" }, { "b: c", "2" }, { "content-length", "9" }, { "kept", " 3 " }),
               slice_str("ok"));
    assert_string_equal(rig_body(client), "ok");
    assert_int_equal(http_head(client)->fields.count, 2); /* With the date. */
    assert_string_equal(http_field(http_head(client)->fields, "kept"), "3");
    http_close(client);
}

static void both_directions_flow_at_once_and_end_in_trailers(void **state) {
    struct http_exchange *client = http_request(rig.client, POST(HTTP_LENGTH_UNKNOWN)), *server = rig_next_request();
    http_respond(server, STREAMED_OK);
    for (int i = 0; i < 3; i++) {
        http_send(client, slice_str("ping"));
        rig_expect_bytes(server, "ping");
        http_send(server, slice_str("pong"));
        rig_expect_bytes(client, "pong");
    }
    http_finish(client, HTTP_FIELDS({ "sum", "7" }));
    assert_string_equal(rig_body(server), "");
    assert_string_equal(http_field(http_trailers(server), "sum"), "7");
    http_finish(server, HTTP_FIELDS({ "grpc-status", "0" }));
    http_close(server);
    assert_string_equal(rig_body(client), "");
    assert_string_equal(http_field(http_trailers(client), "grpc-status"), "0");
    http_close(client);
}

/* These two move only when they are woken, so a lost wake-up stalls them. */
#define BULK_BYTES (24 * MIB)
struct bulk {
    struct http_exchange *exchange;
    size_t sent, received;
    bool done;
};

static void echo(void *ctx) {
    struct slice bytes;
    struct err err;
    enum http_event event = HTTP_WAIT;
    while (http_has_room(ctx) && (event = http_peek(ctx, &bytes, &err)) == HTTP_BYTES) {
        http_send(ctx, bytes);
        http_consume(ctx, bytes.len);
    }
    if (event != HTTP_DONE) return;
    http_finish(ctx, HTTP_NO_FIELDS);
    http_close(ctx);
}

static void send_and_verify(void *ctx) {
    struct bulk *bulk = ctx;
    uint8_t block[24 * KIB];
    while (bulk->sent < BULK_BYTES && http_has_room(bulk->exchange)) {
        for (size_t i = 0; i < sizeof block; i++) block[i] = bulk->sent++ % 251;
        http_send(bulk->exchange, slice_of(block, sizeof block));
    }
    if (bulk->sent == BULK_BYTES) http_finish(bulk->exchange, HTTP_NO_FIELDS);
    struct slice bytes;
    struct err err;
    while (http_peek(bulk->exchange, &bytes, &err) == HTTP_BYTES) {
        for (size_t i = 0; i < bytes.len; i++)
            if (bytes.ptr[i] != bulk->received++ % 251) fail_msg("byte %zu is wrong", bulk->received);
        http_consume(bulk->exchange, bytes.len);
    }
    bulk->done = http_peek(bulk->exchange, &bytes, &err) == HTTP_DONE;
}

static void long_body_is_echoed_intact(void **state) {
    struct bulk bulk = { .exchange = http_request(rig.client, POST(BULK_BYTES)) };
    http_watch(bulk.exchange, send_and_verify, &bulk);
    struct http_exchange *server = rig_next_request();
    http_respond(server, STREAMED_OK);
    http_watch(server, echo, server);
    UNTIL(bulk.done);
    assert_int_equal(bulk.received, BULK_BYTES);
    http_close(bulk.exchange);
}

static size_t unconsumed(struct http_exchange *exchange) {
    struct slice bytes;
    struct err err;
    return http_peek(exchange, &bytes, &err) == HTTP_BYTES ? bytes.len : 0;
}

static void stalled_reader_stops_the_sender_and_loses_nothing(void **state) {
    struct http_exchange *client = http_request(rig.client, GET), *server = rig_next_request();
    http_respond(server, STREAMED_OK);
    size_t sent = rig_fill(server);
    assert_in_range(unconsumed(client), 1, 128 * KIB);
    http_finish(server, HTTP_NO_FIELDS);
    http_close(server);
    assert_int_equal(strlen(rig_body(client)), sent);
    http_close(client);
}

static void some_responses_have_no_body(void **state) {
    static const struct {
        const char *method;
        int status;
        int64_t length;
    } cases[] = { { "HEAD", 200, 5 }, { "GET", 204, 0 }, { "GET", 304, 5 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_exchange *client =
            http_request(rig.client, &(struct http_head){ .method = cases[i].method, .authority = "a", .path = "/" });
        http_reply(rig_next_request(), cases[i].status, HTTP_NO_FIELDS, slice_str("hello"));
        assert_string_equal(rig_body(client), "");
        if (cases[i].length) assert_int_equal(http_head(client)->length, cases[i].length);
        http_close(client);
    }
    round_trip();
}

static void early_answer_survives_the_rest_of_the_upload(void **state) {
    struct http_exchange *client = http_request(rig.client, POST(GIB)), *server = rig_next_request();
    rig_fill(client);
    http_reply(server, 413, HTTP_NO_FIELDS, slice_str("too big"));
    assert_string_equal(rig_body(client), "too big");
    UNTIL(http_peer_closed(client));
    assert_string_equal(rig_body(client), "");
    http_close(client);
}

static void abandoned_response_does_not_look_complete(void **state) {
    struct http_exchange *client = http_request(rig.client, GET), *server = rig_next_request();
    http_respond(server, STREAMED_OK);
    http_send(server, slice_str("half"));
    rig_expect_bytes(client, "half");
    http_close(server);
    rig_failure(client);
    assert_int_equal(http_retry(client), HTTP_RETRY_NEVER);
    http_close(client);
}

static void abandoned_request_does_not_look_complete(void **state) {
    struct http_exchange *client = http_request(rig.client, POST(HTTP_LENGTH_UNKNOWN)), *server = rig_next_request();
    http_send(client, slice_str("half"));
    http_close(client);
    rig_failure(server);
    assert_true(http_peer_closed(server));
    http_reply(server, 200, HTTP_NO_FIELDS, slice_str("dropped"));
}

static void answer_with_wrong_length(int64_t length) {
    struct http_exchange *client = http_request(rig.client, GET), *server = rig_next_request();
    http_respond(server, &(struct http_head){ .status = 200, .length = length });
    http_send(server, slice_str("four"));
    http_finish(server, HTTP_NO_FIELDS);
    assert_true(http_peer_closed(server));
    rig_failure(client);
    http_close(client);
    http_close(server);
}

static void body_shorter_than_its_length_fails(void **state) { answer_with_wrong_length(5); }

static void body_longer_than_its_length_fails(void **state) { answer_with_wrong_length(3); }

static void waiting_server_is_woken_when_the_client_gives_up(void **state) {
    struct http_exchange *client = http_request(rig.client, GET), *server = rig_next_request();
    int wakes = 0;
    http_watch(server, rig_count_wake, &wakes);
    assert_int_equal(wakes, 0);
    UNTIL(wakes == 1);
    http_close(client);
    UNTIL(wakes > 1);
    assert_true(http_peer_closed(server));
    http_close(server);
}

static void exchanges_outlive_their_server_and_client(void **state) {
    struct http_exchange *client = http_request(rig.client, POST(1)), *server = rig_next_request();
    http_server_free(take_ptr(&rig.server));
    http_client_free(take_ptr(&rig.client));
    struct err err = rig_failure(server);
    assert_err(&err, ERR_UNAVAILABLE, "closed");
    rig_failure(client);
    http_send(client, slice_str("x"));
    assert_true(http_has_room(client));
    http_close(client);
    http_close(server);
}

static void kept_connection_that_died_is_found_without_turning_the_loop(void **state) {
    round_trip();
    http_client_poll(rig.client);
    assert_true(http_client_ready(rig.client));
    http_server_free(take_ptr(&rig.server));
    for (int i = 0; i < RIG_PATIENCE_MS && http_client_ready(rig.client); i++, usleep(1000))
        http_client_poll(rig.client);
    struct http_exchange *client = http_request(rig.client, GET);
    assert_int_equal(http_retry(client), HTTP_RETRY_SAFE);
    rig_failure(client);
    http_close(client);
}

static void reused_connection_that_dies_before_answering_says_so(void **state) {
    round_trip();
    struct http_exchange *client = http_request(rig.client, GET), *server = rig_next_request();
    int wakes = 0;
    http_client_watch(rig.client, rig_count_wake, &wakes);
    http_server_free(take_ptr(&rig.server));
    rig_failure(client);
    assert_int_equal(http_retry(client), HTTP_RETRY_IF_IDEMPOTENT);
    UNTIL(wakes == 1);
    http_close(client);
    http_close(server);
}

static void head_over_the_limit_gets_431(void **state) {
    static char value[HTTP_HEAD_BYTES_MAX / 2 + 1];
    memset(value, 'a', sizeof value - 1);
    struct http_head head = *GET;
    head.fields = HTTP_FIELDS({ "a", value }, { "b", value });
    struct http_exchange *client = http_request(rig.client, &head);
    assert_contains(rig_body(client), "send fewer or shorter fields");
    assert_int_equal(http_head(client)->status, 431);
    assert_int_equal(rig.arrived, 0);
    http_close(client);
}

/* ---- HTTP/2 only ---- */

static void stalled_streams_delay_no_other(void **state) {
    struct http_exchange *clients[3], *servers[3];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = http_request(rig.client, POST(HTTP_LENGTH_UNKNOWN));
        servers[i] = rig_next_request();
        rig_fill(clients[i]);
    }
    long_body_is_echoed_intact(state);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        assert_in_range(unconsumed(servers[i]), 1, 64 * KIB);
        http_close(clients[i]);
        http_close(servers[i]);
    }
}

static void reset_streams_count_until_their_work_stops(void **state) {
    struct http_exchange *servers[4];
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        struct http_exchange *client = http_request(rig.client, GET);
        servers[i] = rig_next_request();
        http_close(client);
        UNTIL(http_peer_closed(servers[i]));
    }
    struct http_exchange *client = http_request(rig.client, GET);
    struct err err = rig_failure(client);
    assert_err(&err, ERR_UNAVAILABLE, "REFUSED_STREAM");
    assert_int_equal(http_retry(client), HTTP_RETRY_SAFE);
    http_close(client);
    for (size_t i = 0; i < COUNT_OF(servers); i++) http_close(servers[i]);
    round_trip();
}

static void request_cancelled_before_it_left_never_arrives(void **state) {
    http_close(http_request(rig.client, POST(HTTP_LENGTH_UNKNOWN)));
    round_trip();
    assert_int_equal(rig.arrived, 1);
}

static void head_alone_can_be_the_response(void **state) {
    struct http_exchange *client = http_request(rig.client, POST(HTTP_LENGTH_UNKNOWN)), *server = rig_next_request();
    http_respond(server, &(struct http_head){ .status = 200, .fields = HTTP_FIELDS({ "grpc-status", "16" }) });
    http_close(server);
    assert_string_equal(rig_body(client), "");
    assert_int_equal(http_head(client)->length, 0);
    assert_string_equal(http_field(http_head(client)->fields, "grpc-status"), "16");
    http_close(client);
    round_trip();
}

#define IN_HTTP2(test) { #test " (HTTP/2)", test, setup_http2, rig_teardown, NULL }
#define IN_BOTH(test) { #test " (HTTP/1.1)", test, setup_http1, rig_teardown, NULL }, IN_HTTP2(test)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_BOTH(heads_arrive_as_they_were_sent),
        IN_BOTH(text_cannot_forge_a_field_or_a_request),
        IN_BOTH(both_directions_flow_at_once_and_end_in_trailers),
        IN_BOTH(long_body_is_echoed_intact),
        IN_BOTH(stalled_reader_stops_the_sender_and_loses_nothing),
        IN_BOTH(some_responses_have_no_body),
        IN_BOTH(early_answer_survives_the_rest_of_the_upload),
        IN_BOTH(abandoned_response_does_not_look_complete),
        IN_BOTH(abandoned_request_does_not_look_complete),
        IN_BOTH(body_shorter_than_its_length_fails),
        IN_BOTH(body_longer_than_its_length_fails),
        IN_BOTH(waiting_server_is_woken_when_the_client_gives_up),
        IN_BOTH(exchanges_outlive_their_server_and_client),
        IN_BOTH(kept_connection_that_died_is_found_without_turning_the_loop),
        IN_BOTH(reused_connection_that_dies_before_answering_says_so),
        IN_BOTH(head_over_the_limit_gets_431),
        IN_HTTP2(stalled_streams_delay_no_other),
        IN_HTTP2(reset_streams_count_until_their_work_stops),
        IN_HTTP2(request_cancelled_before_it_left_never_arrives),
        IN_HTTP2(head_alone_can_be_the_response),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
