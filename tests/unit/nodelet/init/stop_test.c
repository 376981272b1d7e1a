/* How a command ends, and what becomes of its descendants. */
#include "tests/unit/nodelet/init/rig.h"

#include <signal.h>

#define TIMEOUT_MS 1000 /* A script must get to where it waits in this time, on a busy machine too. */
#define COUNT_SLEEPERS "cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep || true"
#define UNTIL_SLEEPERS(count) "test $(" COUNT_SLEEPERS ") = " #count
/* Leaves three that have got away by different means, and goes on once all are there. */
#define SCATTER \
    "setsid sleep 300 & (setsid sleep 300 &); (env -i setsid sh -c 'sleep 300 &' &); " \
    "until test $(" COUNT_SLEEPERS ") -ge 3; do :; done; "

static Bothy__Internal__V1__CallHeader sandbox_header(void) {
    static Bothy__Internal__V1__Placement grant = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    Bothy__Internal__V1__CallHeader header = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    header.grant = &grant;
    return header;
}

static struct client begin(const char *user, const char *script, uint64_t timeout_ms,
                           const Bothy__Internal__V1__CallHeader *header) {
    Bothy__V1__ProcessServiceExecRequest request = exec_request(user, SHELL(script));
    Google__Protobuf__Duration timeout = duration_from_ms(timeout_ms);
    request.timeout = &timeout;
    struct client client = client_open(METHOD_PROCESS_EXEC, header);
    client_send(&client, &request);
    return client;
}

static struct outcome *assert_timed_out(struct client *client, int signal) {
    struct outcome *outcome = exec_collect(client);
    assert_int_equal(outcome->exit_code, 124);
    assert_string_equal(outcome->interruption, "DEADLINE_EXCEEDED");
    assert_int_equal(outcome->signal, signal);
    return outcome;
}

static void signal_is_told_apart_from_an_exit_code(void **state) {
    struct client client = begin("user", "kill -USR1 $$", 0, NULL);
    struct outcome *outcome = exec_collect(&client);
    assert_int_equal(outcome->exit_code, 128 + SIGUSR1);
    assert_string_equal(outcome->interruption, "SIGNALED");
    client = begin("user", "exit 124", 60000, NULL);
    assert_string_equal(exec_collect(&client)->interruption, "");
}

static void timeout_ends_every_descendant_and_no_one_else(void **state) {
    shell("setsid tail -f /dev/null & echo $! >bystander");
    struct client client = begin("user", "trap 'echo bye; exit 0' TERM; " SCATTER "wait", TIMEOUT_MS, NULL);
    assert_string_equal(buf_cstr(&assert_timed_out(&client, SIGTERM)->stdout_bytes), "bye\n");
    shell_until(UNTIL_SLEEPERS(0));
    shell("kill -0 $(cat bystander)");
}

static void those_that_ignore_sigterm_are_killed_even_after_the_command_has_gone(void **state) {
    struct client stubborn = begin("user", "trap '' TERM; sleep 300", TIMEOUT_MS, NULL);
    struct client client = begin("user", "(trap '' TERM; setsid sleep 300 &); kill -STOP $$", TIMEOUT_MS, NULL);
    assert_timed_out(&client, SIGTERM);
    assert_timed_out(&stubborn, SIGKILL);
    shell_until(UNTIL_SLEEPERS(0));
}

static void stopped_keeper_does_not_hide_its_commands_end(void **state) {
    struct client client = begin("root", "kill -STOP $PPID; exit 3", 0, NULL);
    assert_int_equal(exec_collect(&client)->exit_code, 3);
}

static void shortest_timeout_is_still_a_timeout(void **state) {
    for (int i = 0; i < 20; i++) {
        struct client client = begin("user", "exec sleep 300", 1, NULL);
        assert_timed_out(&client, SIGTERM);
    }
}

static void timeout_works_while_the_client_is_not_reading(void **state) {
    struct client client = begin("user", "echo $$ >pid; exec yes", TIMEOUT_MS, NULL);
    shell_until("test -s pid && test ! -e /proc/$(cat pid)");
    assert_timed_out(&client, SIGTERM);
}

static void cancelling_works_even_with_input_waiting(void **state) {
    static uint8_t input[200000];
    struct client client = begin("user", SCATTER "exec sleep 300", 0, NULL);
    Bothy__V1__ProcessServiceExecRequest more = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT;
    more.stdin = bytes_of_slice(slice_of(input, sizeof input));
    client_send(&client, &more);
    shell_until(UNTIL_SLEEPERS(4));
    client_cancel(&client);
    shell_until(UNTIL_SLEEPERS(0));
}

static void cancelling_at_once_leaves_nothing(void **state) {
    for (int i = 0; i < 50; i++) {
        struct client client = begin("user", "exec sleep 300", 0, NULL);
        (void)usleep((useconds_t)i * 20);
        client_cancel(&client);
    }
    shell_until("set -- /proc/[0-9]*; test $# = 3"); /* Init, a keeper and this shell. */
}

static void sandbox_command_takes_everything_with_it(void **state) {
    Bothy__Internal__V1__CallHeader header = sandbox_header();
    struct client client = begin("user", SCATTER "echo $PPID; exit 5", 0, &header);
    struct outcome *outcome = exec_collect(&client);
    assert_int_equal(outcome->exit_code, 5);
    assert_string_equal(buf_cstr(&outcome->stdout_bytes), "1\n");
    assert_string_equal(shell(COUNT_SLEEPERS), "0\n");
    client = begin("user", SCATTER "wait", TIMEOUT_MS, &header);
    assert_timed_out(&client, SIGTERM);
    shell_until(UNTIL_SLEEPERS(0));
}

static uint32_t start_detached(const char *script, uint64_t timeout_ms) {
    Bothy__V1__ProcessServiceStartRequest request = BOTHY__V1__PROCESS_SERVICE_START_REQUEST__INIT;
    Google__Protobuf__Duration timeout = duration_from_ms(timeout_ms);
    request.argv = SHELL(script);
    request.n_argv = 3;
    request.timeout = &timeout;
    scoped(client_close) struct client client = client_open(METHOD_PROCESS_START, NULL);
    client_send(&client, &request);
    client_finish(&client);
    struct err err;
    scoped(drop_message) Bothy__V1__ProcessServiceStartResponse *response = client_next(&client, &err);
    assert_non_null(response);
    assert_null(client_next(&client, &err));
    assert_int_equal(err.reason, ERR_NONE);
    return response->pid;
}

static void detached_command_outlives_its_call_but_not_its_timeout(void **state) {
    uint32_t pid = start_detached("seq 200000 && echo $$ >ids && exec tail -f /dev/null", 0);
    scoped(drop_mem) char *script = mem_printf("test \"$(cat ids)\" = %u && kill -0 %u", pid, pid);
    shell_until(script);
    (void)start_detached(SCATTER "touch scattered; wait", TIMEOUT_MS);
    shell_until("test -e scattered && " UNTIL_SLEEPERS(0));
    shell(script);
}

static void orphans_are_reaped_during_a_command_and_after_it(void **state) {
    shell("(true & echo $! >first); while test -e /proc/$(cat first); do :; done; sleep 0.1 & echo $! >second");
    shell_until("test ! -e /proc/$(cat second)");
}

static void root_killing_everything_spares_init_and_every_result(void **state) {
    struct client victim = begin("user", "exec sleep 300", 0, NULL);
    shell_until(UNTIL_SLEEPERS(1));
    /* The check makes sure that -1 means the rig's processes. */
    struct client client =
        begin("root", "grep -qx bothy-init /proc/1/comm && kill -9 -1 1; sleep 300; true", TIMEOUT_MS, NULL);
    assert_int_equal(exec_collect(&victim)->exit_code, 128 + SIGKILL);
    assert_timed_out(&client, SIGTERM);
    shell_until(UNTIL_SLEEPERS(0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(signal_is_told_apart_from_an_exit_code),
        rig_test(timeout_ends_every_descendant_and_no_one_else),
        rig_test(those_that_ignore_sigterm_are_killed_even_after_the_command_has_gone),
        rig_test(stopped_keeper_does_not_hide_its_commands_end),
        rig_test(shortest_timeout_is_still_a_timeout),
        rig_test(timeout_works_while_the_client_is_not_reading),
        rig_test(cancelling_works_even_with_input_waiting),
        rig_test(cancelling_at_once_leaves_nothing),
        rig_test(sandbox_command_takes_everything_with_it),
        rig_test(detached_command_outlives_its_call_but_not_its_timeout),
        rig_test(orphans_are_reaped_during_a_command_and_after_it),
        rig_test(root_killing_everything_spares_init_and_every_result),
    };
    return RIG_GROUP(tests);
}
