/* The test answers for billing, on a real bus. */
#include "common/base/fs.h"
#include "common/base/text.h"
#include "proto/record/sender.h"
#include "tests/unit/unit.h"

#include <stdio.h>

typedef Bothy__Internal__V1__RecordServiceDeliverRequest Request;

static char dir[64];
static struct loop *loop;
static struct bus_server *server;
static struct bus_client *client;
static struct journal *journal;
static struct record_sender *sender;
static struct call *stream;
static int loss_count;
static struct err err;

static void wake(void *ctx) {}

static void on_call(void *ctx, struct call *call, struct bus_peer peer) { call_watch(stream = call, wake, NULL); }

static void on_lost(void *ctx) { loss_count++; }

static int set_up(void **state) {
    (void)snprintf(dir, sizeof dir, "/tmp/bothy-sender-XXXXXX");
    assert_true(mkdtemp(dir) && chdir(dir) == 0);
    struct bus_key_pair key;
    assert_ok(bus_key_generate(&key, &err), &err);
    assert_ok(fs_replace(AT_FDCWD, "key", slice_str(key.secret_hex), 0600, &err), &err);
    static struct map edges, nodes;
    map_put(&nodes, key.public_hex, "n1");
    loop = loop_new(&err);
    server = bus_server_new(
        loop, &(struct bus_server_options){ "ipc://bus", "key", &edges, NULL, NULL, 1, on_call, NULL }, &err);
    bus_server_set_nodes(server, &nodes);
    map_clear(&nodes, NULL);
    client = bus_client_new(loop, &(struct bus_client_options){ "ipc://bus", "billing", key.public_hex, "key" }, &err);
    journal = journal_open(loop, &(struct journal_options){ "journal", .segment_bytes = 1, .bytes_max = GIB }, &err);
    assert_true(server && client && journal);
    sender = record_sender_new(journal, client, on_lost, NULL);
    loss_count = 0;
    return 0;
}

static int tear_down(void **state) {
    call_close(take_ptr(&stream), NULL);
    record_sender_free(sender);
    journal_free(journal);
    bus_client_free(client);
    bus_server_free(server);
    loop_free(loop);
    return fs_remove_tree(dir, &err);
}

/* A record for each letter. */
static void append(const char *letters) {
    for (; *letters; letters++) assert_ok(journal_append(journal, slice_of(letters, 1), &err), &err);
}

static const Request *await_request(void) {
    const Request *request = NULL;
    while (!stream || call_receive(stream, &request, &err) == CALL_WAIT) loop_turn(loop);
    assert_non_null(request);
    return request;
}

static void answer(uint64_t stored_sequence, uint64_t released_sequence) {
    Bothy__Internal__V1__RecordServiceDeliverResponse response =
        BOTHY__INTERNAL__V1__RECORD_SERVICE_DELIVER_RESPONSE__INIT;
    response.stored_sequence = stored_sequence;
    response.released_sequence = released_sequence;
    call_send(stream, &response);
}

static void open_at(uint64_t cursor) {
    call_close(take_ptr(&stream), NULL);
    assert_string_equal(await_request()->journal_id, journal_id(journal));
    answer(cursor, 0);
}

static void expect(uint64_t first_sequence, const char *letters) {
    const Request *request = await_request();
    assert_int_equal(request->first_sequence, first_sequence);
    assert_int_equal(request->n_records, strlen(letters));
    for (size_t i = 0; i < request->n_records; i++)
        assert_true(slice_equal(slice_of_bytes(request->records[i]), slice_of(letters + i, 1)));
}

static void after_a_break_it_sends_again_from_the_cursor(void **state) {
    append("abc");
    open_at(0);
    expect(1, "abc");
    open_at(1);
    expect(2, "bc");
    append("d");
    expect(4, "d");
    assert_int_equal(loss_count, 0);
}

static void it_forgets_what_is_released_and_reports_the_loss_if_billing_does_too(void **state) {
    append("abcd");
    open_at(0);
    expect(1, "abcd");
    answer(4, 2);
    open_at(0);
    expect(3, "cd");
    assert_int_equal(loss_count, 1);
}

static void a_journal_that_is_behind_the_cursor_goes_on_after_it(void **state) {
    append("a");
    open_at(50);
    while (!loss_count) loop_turn(loop);
    append("b");
    expect(51, "b");
}

static void a_backlog_arrives_whole_in_messages_within_the_limit(void **state) {
    scoped(drop_mem) void *bytes = mem_alloc(1, JOURNAL_RECORD_BYTES_MAX);
    for (int i = 0; i < 6; i++)
        assert_ok(journal_append(journal, slice_of(bytes, i % 2 ? JOURNAL_RECORD_BYTES_MAX : 200 * KIB), &err), &err);
    open_at(0);
    for (uint64_t next = 1; next <= 6;) {
        const Request *request = await_request();
        assert_int_equal(request->first_sequence, next);
        next += request->n_records;
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(after_a_break_it_sends_again_from_the_cursor),
        TEST(it_forgets_what_is_released_and_reports_the_loss_if_billing_does_too),
        TEST(a_journal_that_is_behind_the_cursor_goes_on_after_it),
        TEST(a_backlog_arrives_whole_in_messages_within_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
