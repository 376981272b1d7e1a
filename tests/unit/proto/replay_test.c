#include "proto/replay.h"
#include "tests/unit/proto/calls.h"

static struct replay *replay;
static struct call *running;
static int runs;

static void on_run(void *ctx, struct call *call) {
    running = call;
    runs++;
}

static int set_up(void **state) {
    start_loop(state);
    replay = replay_new(loop, on_run, NULL);
    runs = 0;
    return 0;
}

static int tear_down(void **state) {
    replay_free(replay);
    return stop_loop(state);
}

static struct call *ask(enum method_id method, char *token_id, const char *request) {
    CallHeader header = CALL_HEADER_INIT;
    header.token_id = token_id;
    header.tenant = text_equal(token_id, "stranger") ? "other" : "acme";
    header.idempotency_key = "key";
    struct call *server, *call = call_open(loop, method, &header, &server);
    call_send_bytes(call, slice_str(request));
    call_finish(call);
    replay_accept(replay, server);
    turn_a_while();
    return call;
}

static void answer(const char *text) {
    call_send_bytes(running, slice_str(text));
    call_close(running, NULL);
}

static void expect(struct call *call, const char *text) {
    assert_receives(call, text);
    assert_ends(call, ERR_NONE, "");
    call_close(call, NULL);
}

static void expect_error(struct call *call, enum err_reason reason) {
    assert_ends(call, reason, "");
    call_close(call, NULL);
}

static void a_repeat_gets_the_first_answer_even_if_that_caller_left(void **state) {
    call_close(ask(METHOD_PROCESS_RUN, "a", "x"), NULL);
    struct call *second = ask(METHOD_PROCESS_RUN, "a", "x");
    assert_false(call_peer_closed(running));
    answer("once");
    expect(second, "once");
    expect(ask(METHOD_PROCESS_RUN, "a", "x"), "once");
    assert_int_equal(runs, 1);
}

static void a_key_fits_one_request_of_one_token(void **state) {
    struct call *call = ask(METHOD_PROCESS_RUN, "a", "x");
    answer("a's");
    expect(call, "a's");
    expect_error(ask(METHOD_PROCESS_RUN, "a", "y"), ERR_IDEMPOTENCY_KEY_REUSED);
    expect_error(ask(METHOD_PROCESS_START, "a", "x"), ERR_IDEMPOTENCY_KEY_REUSED);
    call = ask(METHOD_PROCESS_RUN, "b", "x");
    answer("b's");
    expect(call, "b's");
}

static void a_failure_is_tried_again(void **state) {
    struct call *call = ask(METHOD_PROCESS_RUN, "a", "x");
    call_refuse(running, ERR_NO_CAPACITY, "full");
    expect_error(call, ERR_NO_CAPACITY);
    call = ask(METHOD_PROCESS_RUN, "a", "x");
    answer("later");
    expect(call, "later");
}

static void a_stream_is_not_run_twice(void **state) {
    struct call *call = ask(METHOD_SANDBOX_EXEC, "a", "x");
    expect_error(ask(METHOD_SANDBOX_EXEC, "a", "x"), ERR_ALREADY_EXISTS);
    answer("out");
    expect(call, "out");
    assert_int_equal(runs, 1);
}

static void a_repeated_exec_is_left_to_its_workspace(void **state) {
    for (int i = 1; i <= 2; i++) {
        struct call *call = ask(METHOD_PROCESS_EXEC, "a", "x");
        answer("out");
        expect(call, "out");
        assert_int_equal(runs, i);
    }
}

static void newer_answers_push_out_the_same_tenants_oldest_whose_call_is_still_not_run_again(void **state) {
    scoped(drop_mem) char *large = memset(mem_alloc(7 * MIB + 1, 1), 'x', 7 * MIB);
    char *tokens[] = { "stranger", "a", "b", "c" };
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        struct call *call = ask(METHOD_PROCESS_RUN, tokens[i], "x");
        answer(large);
        expect(call, large);
    }
    expect_error(ask(METHOD_PROCESS_RUN, "a", "x"), ERR_ALREADY_EXISTS);
    expect(ask(METHOD_PROCESS_RUN, "b", "x"), large);
    expect(ask(METHOD_PROCESS_RUN, "stranger", "x"), large);
    assert_int_equal(runs, COUNT_OF(tokens));
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_repeat_gets_the_first_answer_even_if_that_caller_left),
        test(a_key_fits_one_request_of_one_token),
        test(a_failure_is_tried_again),
        test(a_stream_is_not_run_twice),
        test(a_repeated_exec_is_left_to_its_workspace),
        test(newer_answers_push_out_the_same_tenants_oldest_whose_call_is_still_not_run_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
