#include "nodelet/calls/parts.h"
#include "tests/unit/unit.h"

typedef Bothy__V1__ProcessServiceAttachRequest AttachRequest;

static uint8_t payload[3 * PART_BYTES_MAX];

static void assert_arrives_in_order(size_t len, size_t expected_parts) {
    struct err err;
    struct loop *loop = loop_new(&err);
    struct call *init, *relay = call_open(loop, METHOD_PROCESS_ATTACH, NULL, &init);
    AttachRequest request = BOTHY__V1__PROCESS_SERVICE_ATTACH_REQUEST__INIT;
    request.process_id = "p1";
    request.stdin = bytes_of_slice(slice_of(payload, len));
    request.signal = 2;
    request.close_stdin = true;
    parts_send(relay, &request);

    scoped(buf_free) struct buf joined = { 0 };
    size_t count = 0;
    for (const AttachRequest *part; call_receive(init, &part, &err) == CALL_MESSAGE;) {
        assert_string_equal(part->process_id, count++ ? "" : "p1");
        assert_in_range(part->stdin.len, 0, PART_BYTES_MAX);
        assert_int_equal(part->close_stdin, count == expected_parts);
        assert_int_equal(part->signal, count == expected_parts ? 2 : 0);
        buf_append(&joined, slice_of_bytes(part->stdin));
    }
    assert_int_equal(count, expected_parts);
    assert_true(slice_equal(buf_slice(&joined), slice_of(payload, len)));
    call_close(relay, NULL);
    call_close(init, NULL);
    loop_free(loop);
}

static void what_follows_the_bytes_comes_with_their_last_part(void **state) {
    for (size_t i = 0; i < sizeof payload; i++) payload[i] = (uint8_t)(i % 251);
    assert_arrives_in_order(0, 1);
    assert_arrives_in_order(PART_BYTES_MAX, 1);
    assert_arrives_in_order(PART_BYTES_MAX + 1, 2);
    assert_arrives_in_order(3 * PART_BYTES_MAX, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(what_follows_the_bytes_comes_with_their_last_part) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
