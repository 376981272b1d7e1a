/* What outlasts a call, and what outlasts init. */
#include "common/base/clock.h"
#include "nodelet/init/slots.h"
#include "tests/unit/nodelet/init/rig.h"

#include <signal.h>

#define SPOOL_BYTES MIB
#define SEQ_BYTES 1288895 /* Of seq 200000. */
#define WAIT_FOR_GO "until test -e go; do sleep 0.01; done; "

typedef Bothy__V1__ProcessServiceAttachRequest AttachRequest;
typedef Bothy__V1__ProcessServiceAttachResponse AttachEvent;

struct id {
    char text[32];
};

static struct client open_call(enum method_id method, const char *key) {
    Bothy__Internal__V1__Pressure pressure = BOTHY__INTERNAL__V1__PRESSURE__INIT;
    pressure.monotonic_us = clock_monotonic_us();
    pressure.output_limit_bytes = SPOOL_BYTES;
    Bothy__Internal__V1__CallHeader header = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    header.pressure = &pressure;
    header.idempotency_key = (char *)key;
    return client_open(method, &header);
}

static void *ask(enum method_id method, const char *key, const void *request) {
    scoped(client_close) struct client client = open_call(method, key);
    client_send(&client, request);
    client_finish(&client);
    struct err err;
    void *response = client_next(&client, &err);
    if (!response) fail_msg("%s", err.text);
    return response;
}

static struct client begin(const char *script, const char *key, const char *input, uint64_t window_ms) {
    Bothy__V1__ProcessServiceExecRequest request = exec_request("user", SHELL(script));
    Google__Protobuf__Duration window = duration_from_ms(window_ms);
    request.resume_window = &window;
    request.stdin = bytes_of_slice(slice_str(input));
    struct client client = open_call(METHOD_PROCESS_EXEC, key);
    client_send(&client, &request);
    return client;
}

static struct id await_start(struct client *client) {
    struct err err;
    scoped(drop_message) Bothy__V1__ProcessServiceExecResponse *event = client_next(client, &err);
    assert_non_null(event);
    struct id id;
    text_copy(id.text, event->started->process_id);
    return id;
}

static struct id start(const char *script, const char *key) {
    Bothy__V1__ProcessServiceStartRequest request = BOTHY__V1__PROCESS_SERVICE_START_REQUEST__INIT;
    request.shell = (char *)script;
    scoped(drop_message) Bothy__V1__ProcessServiceStartResponse *response = ask(METHOD_PROCESS_START, key, &request);
    struct id id;
    text_copy(id.text, response->process_id);
    return id;
}

static struct client attach(struct id id, uint64_t offset, const char *input) {
    AttachRequest request = BOTHY__V1__PROCESS_SERVICE_ATTACH_REQUEST__INIT;
    request.process_id = id.text;
    request.stdout_offset_bytes = offset;
    request.stdin = bytes_of_slice(slice_str(input));
    request.close_stdin = strlen(input) > 0;
    struct client client = open_call(METHOD_PROCESS_ATTACH, "");
    client_send(&client, &request);
    return client;
}

struct heard {
    struct err err;
    struct buf bytes;
    uint64_t dropped_bytes;
    int exit_code;
    char reason[32];
};

static void heard_free(struct heard *heard) { buf_free(&heard->bytes); }

static struct heard hear(struct client client) {
    struct heard heard = { .exit_code = -1 };
    for (AttachEvent *event; (event = client_next(&client, &heard.err)); message_free(event)) {
        if (event->event_case == BOTHY__V1__PROCESS_SERVICE_ATTACH_RESPONSE__EVENT_STDOUT) {
            buf_append(&heard.bytes, slice_of_bytes(event->stdout->content));
            heard.dropped_bytes += event->stdout->dropped_bytes;
        } else if (event->event_case == BOTHY__V1__PROCESS_SERVICE_ATTACH_RESPONSE__EVENT_EXITED) {
            heard.exit_code = event->exited->exit_code;
            if (event->exited->interruption) text_copy(heard.reason, event->exited->interruption->reason);
        }
    }
    client_close(&client);
    return heard;
}

static void assert_ended(struct id id, const char *output, int exit_code, const char *reason) {
    scoped(heard_free) struct heard heard = hear(attach(id, 0, ""));
    assert_string_equal(heard.err.text, "");
    assert_string_equal(buf_cstr(&heard.bytes), output);
    assert_int_equal(heard.exit_code, exit_code);
    assert_string_equal(heard.reason, reason);
}

static void assert_fails(struct client *exec, enum err_reason reason, const char *text) {
    const struct outcome *outcome = exec_collect(exec);
    assert_err(&outcome->err, reason, text);
}

static void shut_down(uint32_t grace_ms) {
    Bothy__Internal__V1__InitServiceShutdownRequest request = BOTHY__INTERNAL__V1__INIT_SERVICE_SHUTDOWN_REQUEST__INIT;
    request.grace_ms = grace_ms;
    message_free(ask(METHOD_INIT_SHUTDOWN, "", &request));
}

static void break_holds_the_command_up_and_a_flood_beside_it_takes_none_of_its_output(void **state) {
    struct client client = begin(WAIT_FOR_GO "touch began; seq 200000; touch done", "", "", 0);
    struct id id = await_start(&client);
    client_close(&client);
    shell("touch go");
    shell_until("test -e began");
    (void)start("yes | head -c 8M && touch flooded", "");
    shell_until("test -e flooded");
    shell("test ! -e done");
    scoped(heard_free) struct heard heard = hear(attach(id, 0, ""));
    assert_int_equal(heard.dropped_bytes, 0);
    assert_int_equal(heard.bytes.len, SEQ_BYTES);
    assert_string_equal(buf_cstr(&heard.bytes), shell("seq 200000"));
    assert_int_equal(heard.exit_code, 0);
}

static void break_leaves_stdin_open_for_the_call_that_takes_over(void **state) {
    struct client client = begin("cat", "", "one ", 0);
    struct id id = await_start(&client);
    client_close(&client);
    scoped(heard_free) struct heard heard = hear(attach(id, 0, "two"));
    assert_string_equal(buf_cstr(&heard.bytes), "one two");
}

static void cancelled_command_waits_for_its_window_and_no_longer(void **state) {
    struct client patient = begin(WAIT_FOR_GO "echo kept", "", "", 60000);
    struct client brief = begin("echo $$ >pid; exec sleep 300", "", "", 50);
    struct id patient_id = await_start(&patient), brief_id = await_start(&brief);
    shell_until("test -s pid");
    client_cancel(&patient);
    client_cancel(&brief);
    shell_until("test ! -e /proc/$(cat pid) && touch go");
    assert_ended(brief_id, "", 128 + SIGTERM, "CANCELED");
    assert_ended(patient_id, "kept\n", 0, "");
}

static void attach_replaces_the_holder_unless_it_is_refused(void **state) {
    struct client first = begin("cat", "", "", 0);
    struct id id = await_start(&first);
    scoped(heard_free) struct heard refused = hear(attach(id, 1, "lost"));
    assert_err(&refused.err, ERR_OUT_OF_RANGE, "stdout");
    scoped(heard_free) struct heard heard = hear(attach(id, 0, "in"));
    assert_string_equal(buf_cstr(&heard.bytes), "in");
    assert_fails(&first, ERR_ABORTED, id.text);
}

static void repeated_key_runs_nothing_twice_and_repeats_no_input(void **state) {
    const char *script = "echo >>runs; cat; wc -l <runs";
    struct client client = begin(script, "key", "ab", 0);
    (void)await_start(&client);
    client_close(&client);
    for (int i = 0; i < 2; i++) { /* While it runs, and after its end. */
        client = begin(script, "key", "abcd", 0);
        client_finish(&client);
        assert_string_equal(buf_cstr(&exec_collect(&client)->stdout_bytes), "abcd1\n");
    }
    struct id first = start("true", "other"), again = start("true", "other"), third = start("true", "third");
    assert_string_equal(first.text, again.text);
    assert_string_not_equal(first.text, third.text);
}

static void repeat_that_cannot_have_the_beginning_says_so(void **state) {
    struct client client = begin("seq 200000", "key", "", 0);
    assert_int_equal(exec_collect(&client)->stdout_bytes.len, SEQ_BYTES);
    client = begin("seq 200000", "key", "", 0);
    assert_fails(&client, ERR_DATA_LOSS, "Attach");
}

static void shutdown_gives_grace_and_the_next_init_knows_every_end(void **state) {
    struct id done = start("echo done; exit 3", "");
    struct id polite = start("trap 'echo bye; exit 0' TERM; touch a; sleep 300 & wait", "");
    struct id stubborn = start("trap '' TERM; echo no; touch b; sleep 300", "");
    struct client client = begin("echo front; touch c; exec sleep 300", "", "", 0);
    struct id front = await_start(&client);
    shell_until("test -e a -a -e b -a -e c && test $(cat /proc/*/comm | grep -cx sleep) = 3");
    shut_down(500);
    assert_string_equal(exec_collect(&client)->interruption, "WORKSPACE_STOPPED");
    client = begin("true", "", "", 0);
    assert_fails(&client, ERR_WORKSPACE_NOT_RUNNING, "stopping");
    for (int i = 0; i < 2; i++) {
        rig_restart();
        assert_ended(done, "done\n", 3, "");
        assert_ended(polite, "bye\n", 128 + SIGTERM, "WORKSPACE_STOPPED");
        assert_ended(stubborn, "no\n", 128 + SIGKILL, "WORKSPACE_STOPPED");
        assert_ended(front, "front\n", 128 + SIGTERM, "WORKSPACE_STOPPED");
        assert_true(strcmp(start("echo later", "").text, front.text) > 0);
        shut_down(0);
    }
}

static bool index_mentions(const char *text) {
    scoped(buf_free) struct buf index = { 0 };
    return slots_read(&(struct slots){ .fd = rig_spool_fd() }, &index) &&
           memmem(index.ptr, index.len, text, strlen(text));
}

static void await_in_index(const char *text) {
    for (int tries = 0; !index_mentions(text); tries++) {
        assert_true(tries < 3000);
        (void)usleep(10000);
    }
}

static void killed_init_leaves_what_its_index_had(void **state) {
    struct id id = start("echo so far; touch said; exec sleep 300", "");
    shell_until("test -e said");
    shell(": marker");
    await_in_index("marker");
    rig_restart();
    assert_ended(id, "so far\n", 128 + SIGKILL, "WORKSPACE_STOPPED");
}

static void damaged_output_is_flagged_as_dropped(void **state) {
    struct id id = start("yes | head -c 20000", "");
    scoped(heard_free) struct heard whole = hear(attach(id, 0, ""));
    assert_int_equal(whole.bytes.len, 20000);
    shut_down(0);
    assert_int_equal(pwrite(rig_spool_fd(), "x", 1, SPOOL_FRONT_BYTES + 100), 1);
    rig_restart();
    scoped(heard_free) struct heard heard = hear(attach(id, 0, ""));
    assert_int_equal(heard.dropped_bytes, SPOOL_BLOCK_BYTES);
    assert_int_equal(heard.bytes.len, 20000 - SPOOL_BLOCK_BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(break_holds_the_command_up_and_a_flood_beside_it_takes_none_of_its_output),
        rig_test(break_leaves_stdin_open_for_the_call_that_takes_over),
        rig_test(cancelled_command_waits_for_its_window_and_no_longer),
        rig_test(attach_replaces_the_holder_unless_it_is_refused),
        rig_test(repeated_key_runs_nothing_twice_and_repeats_no_input),
        rig_test(repeat_that_cannot_have_the_beginning_says_so),
        rig_test(shutdown_gives_grace_and_the_next_init_knows_every_end),
        rig_test(killed_init_leaves_what_its_index_had),
        rig_test(damaged_output_is_flagged_as_dropped),
    };
    return RIG_GROUP(tests);
}
