#include "edge/api/decoder.h"
#include "tests/unit/unit.h"

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)

struct rig {
    struct loop *loop;
    struct call *server;
    struct decoder decoder;
    struct err err;
};

static struct rig rig_open(enum method_id method, const char *content_type) {
    struct rig rig = { 0 };
    rig.loop = loop_new(&rig.err);
    rig.decoder.format = format_choose(content_type, method_get(method), &rig.err);
    rig.decoder.call = call_open(rig.loop, method, NULL, &rig.server);
    return rig;
}

static void rig_close(struct rig *rig) {
    buf_free(&rig->decoder.pending);
    call_close(rig->decoder.call, NULL);
    call_close(rig->server, NULL);
    loop_free(rig->loop);
}

static int feed(struct rig *rig, struct slice bytes) { return decoder_feed(&rig->decoder, bytes, &rig->err); }
static int finish(struct rig *rig) { return decoder_finish(&rig->decoder, &rig->err); }

static void expect(struct rig *rig, enum call_event event, const char *message) {
    struct slice got = { 0 };
    assert_int_equal(call_receive_bytes(rig->server, &got, &rig->err), event);
    assert_true(slice_equal(got, slice_str(message)));
}

static void stream_is_the_same_however_it_is_cut(void **state) {
    struct slice body = BYTES("\0\0\0\0\3one\0\0\0\0\0\0\0\0\0\5three");
    for (size_t cut = 0; cut <= body.len; cut++) {
        scoped(rig_close) struct rig rig = rig_open(METHOD_PROCESS_EXEC, "application/grpc");
        assert_ok(feed(&rig, slice_of(body.ptr, cut)), &rig.err);
        assert_ok(feed(&rig, slice_of(body.ptr + cut, body.len - cut)), &rig.err);
        expect(&rig, CALL_MESSAGE, "one");
        expect(&rig, CALL_MESSAGE, "");
        expect(&rig, CALL_MESSAGE, "three");
        expect(&rig, CALL_WAIT, "");
        assert_ok(finish(&rig), &rig.err);
        expect(&rig, CALL_DONE, "");
    }
}

static void single_request_waits_for_the_end_of_the_body(void **state) {
    scoped(rig_close) struct rig rig = rig_open(METHOD_WORKSPACE_DELETE, "application/grpc");
    assert_ok(feed(&rig, BYTES("\0\0\0\0\3one")), &rig.err);
    expect(&rig, CALL_WAIT, "");
    assert_ok(finish(&rig), &rig.err);
    expect(&rig, CALL_MESSAGE, "one");
}

static void second_request_to_a_unary_method_stops_the_first(void **state) {
    scoped(rig_close) struct rig rig = rig_open(METHOD_WORKSPACE_DELETE, "application/grpc");
    assert_int_equal(feed(&rig, BYTES("\0\0\0\0\3one\0")), -1);
    assert_err(&rig.err, ERR_UNIMPLEMENTED, "more than one");
    expect(&rig, CALL_WAIT, "");
}

static void body_cut_inside_a_message_is_not_a_finished_stream(void **state) {
    scoped(rig_close) struct rig rig = rig_open(METHOD_FILE_UPLOAD, "application/connect+proto");
    assert_ok(feed(&rig, BYTES("\0\0\0\0\3on")), &rig.err);
    assert_int_equal(finish(&rig), -1);
    assert_err(&rig.err, ERR_MALFORMED, "inside a message");
    expect(&rig, CALL_WAIT, "");
}

static void size_is_judged_from_the_envelope_alone(void **state) {
    assert_int_equal(method_get(METHOD_WORKSPACE_GET)->request_bytes_max, 0x1000);
    scoped(rig_close) struct rig fits = rig_open(METHOD_WORKSPACE_GET, "application/grpc");
    assert_ok(feed(&fits, BYTES("\0\0\0\x10\0")), &fits.err);
    scoped(rig_close) struct rig over = rig_open(METHOD_WORKSPACE_GET, "application/grpc");
    assert_int_equal(feed(&over, BYTES("\0\0\0\x10\1")), -1);
    assert_err(&over.err, ERR_TOO_BIG, "4 KiB");
}

static int send_json_name(const char *piece, size_t count) {
    scoped(rig_close) struct rig rig = rig_open(METHOD_WORKSPACE_GET, "application/json");
    scoped(buf_free) struct buf text = { 0 };
    buf_printf(&text, "{\"workspace\":\"");
    while (count--) buf_printf(&text, "%s", piece);
    buf_printf(&text, "\"}");
    return feed(&rig, buf_slice(&text)) < 0 || finish(&rig) < 0 ? (int)rig.err.reason : ERR_NONE;
}

static void json_may_be_longer_than_the_limit_but_its_message_may_not(void **state) {
    assert_int_equal(send_json_name("\\n", 4000), ERR_NONE);
    assert_int_equal(send_json_name("x", 4093), ERR_NONE);
    assert_int_equal(send_json_name("x", 4094), ERR_TOO_BIG);
}

static void json_without_its_envelope_is_told_the_easier_way(void **state) {
    scoped(rig_close) struct rig rig = rig_open(METHOD_SANDBOX_EXEC, "application/connect+json");
    assert_int_equal(feed(&rig, BYTES("{\"argv\":[]}")), -1);
    assert_err(&rig.err, ERR_MALFORMED, "Content-Type: application/json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stream_is_the_same_however_it_is_cut),
        cmocka_unit_test(single_request_waits_for_the_end_of_the_body),
        cmocka_unit_test(second_request_to_a_unary_method_stops_the_first),
        cmocka_unit_test(body_cut_inside_a_message_is_not_a_finished_stream),
        cmocka_unit_test(size_is_judged_from_the_envelope_alone),
        cmocka_unit_test(json_may_be_longer_than_the_limit_but_its_message_may_not),
        cmocka_unit_test(json_without_its_envelope_is_told_the_easier_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
