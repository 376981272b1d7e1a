#include "tests/unit/billing/rig.h"

#include "common/base/fs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define NOON_US (NOON_S * US_PER_S)

struct billing billing;
struct test_life described;
CallHeader limits;
struct err failure;

static char dir[64];
static pid_t redis_pid;
static struct loop *loop;
static struct sender senders[8];
static size_t sender_count;
static struct buf rows;

static void on_redis_up(void *ctx) { billing.is_ready = true; }

int rig_set_up(void **state) {
    static const struct redis_events events = { .up = on_redis_up };
    (void)snprintf(dir, sizeof dir, "/tmp/bothy-billing-XXXXXX");
    assert_non_null(mkdtemp(dir));
    scoped(drop_mem) char *address = mem_printf("unix:%s/redis.sock", dir);
    if ((redis_pid = fork()) == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", text_after(address, "unix:"), "--dir",
               dir, "--appendonly", "yes", "--appendfsync", "always", "--logfile", "log", NULL);
        perror("cannot run redis-server");
        _exit(1);
    }
    loop = loop_new(&failure);
    billing = (struct billing){ .audit_shelf_entries = 10000, .redis = redis_new(loop, address, &events, NULL) };
    while (!billing.is_ready) {
        assert_int_equal(waitpid(redis_pid, NULL, WNOHANG), 0);
        loop_turn(loop);
    }
    billing.expiry_timer = timer_new(loop, audit_expire, &billing);
    test_life_init(&described);
    limits = (CallHeader)CALL_HEADER_INIT;
    return 0;
}

int rig_tear_down(void **state) {
    redis_free(billing.redis);
    delivery_free_all(&billing);
    export_free_all(&billing);
    while (sender_count) call_close(senders[--sender_count].call, NULL);
    timer_free(billing.expiry_timer);
    loop_free(loop);
    buf_free(&rows);
    (void)kill(redis_pid, SIGKILL);
    (void)waitpid(redis_pid, NULL, 0);
    return fs_remove_tree(dir, &failure);
}

static void on_number(void *ctx, const redisReply *reply, const struct err *err) {
    assert_ok(err ? -1 : 0, err);
    *(long long *)ctx = reply->integer;
}

long long ask_redis_words(const char *const *words) {
    long long number = -1;
    redis_call_words(billing.redis, on_number, &number, words);
    while (number < 0) loop_turn(loop);
    return number;
}

enum call_event await(struct call *call, void *ret_message) {
    enum call_event event;
    while ((event = call_receive(call, ret_message, &failure)) == CALL_WAIT) loop_turn(loop);
    return event;
}

static void wake(void *ctx) {}

struct sender *sender_open(const char *node, const char *journal_id) {
    return sender_open_as((struct bus_peer){ ROLE_NODELET, node }, journal_id);
}

struct sender *sender_open_as(struct bus_peer peer, const char *journal_id) {
    struct sender *sender = &senders[sender_count++];
    struct call *server;
    sender->call = call_open(loop, METHOD_RECORD_DELIVER, NULL, &server);
    call_watch(sender->call, wake, NULL);
    delivery_start(&billing, server, peer);
    Bothy__Internal__V1__RecordServiceDeliverRequest request =
        BOTHY__INTERNAL__V1__RECORD_SERVICE_DELIVER_REQUEST__INIT;
    request.journal_id = (char *)journal_id;
    call_send(sender->call, &request);
    const Bothy__Internal__V1__RecordServiceDeliverResponse *response;
    assert_true(await(sender->call, &response) == CALL_MESSAGE);
    sender->sequence = response->stored_sequence;
    return sender;
}

void send_bytes(struct sender *sender, struct slice record) {
    Bothy__Internal__V1__RecordServiceDeliverRequest request =
        BOTHY__INTERNAL__V1__RECORD_SERVICE_DELIVER_REQUEST__INIT;
    ProtobufCBinaryData bytes = bytes_of_slice(record);
    request.first_sequence = ++sender->sequence;
    request.n_records = 1;
    request.records = &bytes;
    call_send(sender->call, &request);
}

void send_record(struct sender *sender, const Record *record) {
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(record, &packed);
    send_bytes(sender, buf_slice(&packed));
}

void send_life(struct sender *sender, int64_t start_us, bool resumed) {
    described.life.start_time_us = NOON_US + start_us;
    described.life.start_monotonic_us = start_us;
    described.life.resumed = resumed;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_LIFE;
    record.life = &described.life;
    send_record(sender, &record);
}

void send_reading(struct sender *sender, int64_t us, uint64_t cpu_total_us, bool last) {
    Bothy__Internal__V1__Reading reading = BOTHY__INTERNAL__V1__READING__INIT, *list = &reading;
    reading.workspace_id = described.placement.id;
    reading.cpu_total_us = cpu_total_us;
    reading.last = last;
    Bothy__Internal__V1__Readings readings = BOTHY__INTERNAL__V1__READINGS__INIT;
    readings.monotonic_us = us;
    readings.n_readings = 1;
    readings.readings = &list;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = NOON_US + us;
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_READINGS;
    record.readings = &readings;
    send_record(sender, &record);
}

void send_census(struct sender *sender, char *workspace_id) {
    Bothy__Internal__V1__Census census = BOTHY__INTERNAL__V1__CENSUS__INIT;
    census.n_workspace_ids = workspace_id != NULL;
    census.workspace_ids = &workspace_id;
    Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_CENSUS;
    record.census = &census;
    send_record(sender, &record);
}

int await_stored(struct sender *sender) {
    const Bothy__Internal__V1__RecordServiceDeliverResponse *response;
    while (await(sender->call, &response) == CALL_MESSAGE)
        if (response->stored_sequence == sender->sequence) return 0;
    return -1;
}

struct call *call_billing(enum method_id method, const char *caller, const void *request) {
    static call_handler_fn *const handlers[METHOD_COUNT] = {
        [METHOD_USAGE_EXPORT] = export_start, [METHOD_AUDIT_LIST] = audit_list_start
    };
    CallHeader header = limits;
    header.tenant = (char *)caller;
    header.by_operator = !*caller;
    struct call *server, *client = call_open(loop, method, &header, &server);
    call_watch(client, wake, NULL);
    call_send(client, request);
    call_finish(client);
    call_dispatch(server, handlers, &billing);
    return client;
}

struct call *export_open(const char *caller, const ExportRequest *request) {
    ExportRequest bounded = request ? *request : (ExportRequest)BOTHY__V1__USAGE_SERVICE_EXPORT_REQUEST__INIT;
    Google__Protobuf__Timestamp end = timestamp_from_us(2 * NOON_US); /* Whatever this machine's clock says. */
    if (!bounded.end_time) bounded.end_time = &end;
    return call_billing(METHOD_USAGE_EXPORT, caller, &bounded);
}

static void add_rows(struct slice data) {
    scoped(drop_mem) char *text = mem_copy(data.ptr, data.len);
    assert_int_equal(text[data.len - 1], '\n');
    for (char *lines = text, *line; *(line = strsep(&lines, "\n"));) {
        const char *cells[8];
        for (size_t i = 0; i < COUNT_OF(cells); i++) cells[i] = strsep(&line, ",");
        const char *today = text_after(cells[0], "2026-03-01T");
        if (!text_equal(cells[0], "time"))
            buf_printf(&rows, "%s %s %s %s;", cells[4], today ? today : cells[0], cells[6], cells[7]);
    }
}

const char *export_read(struct call *call) {
    const Bothy__V1__UsageServiceExportResponse *response;
    enum call_event event;
    buf_free(&rows);
    while ((event = await(call, &response)) == CALL_MESSAGE) add_rows(slice_of_bytes(response->data));
    call_close(call, NULL);
    return event == CALL_DONE ? buf_cstr(&rows) : NULL;
}

const char *export_all(void) { return export_read(export_open("", NULL)); }
