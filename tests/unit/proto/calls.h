/* For tests that hold both ends of calls: a loop, and ways to turn it until something has happened. */
#pragma once

#include "common/base/clock.h"
#include "proto/call.h"
#include "tests/unit/unit.h"

static struct loop *loop;
static struct timer *heartbeat; /* Keeps loop_turn from sleeping for good. */

static inline void do_nothing(void *ctx) {}

static inline int start_loop(void **state) {
    struct err err;
    loop = loop_new(&err);
    heartbeat = timer_new(loop, do_nothing, NULL);
    timer_repeat(heartbeat, 2);
    return 0;
}

static inline int stop_loop(void **state) {
    timer_free(heartbeat);
    loop_free(loop);
    return 0;
}

#define turn_until(condition) \
    for (uint64_t deadline_ms = clock_monotonic_ms() + 20000; !(condition); loop_turn(loop)) \
    assert_true(clock_monotonic_ms() < deadline_ms)

static inline void turn_a_while(void) {
    for (int i = 0; i < 25; i++) loop_turn(loop);
}

static inline enum call_event await_event(struct call *call, struct slice *ret_bytes, struct err *err) {
    enum call_event event;
    turn_until((event = call_receive_bytes(call, ret_bytes, err)) != CALL_WAIT);
    return event;
}

static inline void assert_receives(struct call *call, const char *text) {
    struct slice bytes = { 0 };
    struct err err;
    assert_int_equal(await_event(call, &bytes, &err), CALL_MESSAGE);
    assert_true(slice_equal(bytes, slice_str(text)));
}

static inline void assert_ends(struct call *call, enum err_reason reason, const char *part) {
    struct slice bytes;
    struct err err = { 0 };
    assert_int_equal(await_event(call, &bytes, &err), reason ? CALL_FAILED : CALL_DONE);
    assert_err(&err, reason, part);
}

/* Sends numbered messages from one end while nothing reads the other, until it is held back; then reads them all. */
static inline void assert_back_pressure(struct call *from, struct call *to) {
    static uint32_t block[4096];
    uint32_t sent = 0;
    for (; call_has_room(from); turn_a_while()) {
        for (; call_has_room(from); sent++) {
            block[0] = sent;
            call_send_bytes(from, slice_of(block, sizeof block));
        }
        assert_true(sent * sizeof block < 4 * MIB);
    }
    for (uint32_t i = 0; i < sent; i++) {
        struct slice bytes = { 0 };
        struct err err;
        block[0] = i;
        assert_int_equal(await_event(to, &bytes, &err), CALL_MESSAGE);
        assert_true(slice_equal(bytes, slice_of(block, sizeof block)));
    }
}
