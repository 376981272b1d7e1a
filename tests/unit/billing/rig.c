#include "tests/unit/billing/rig.h"

#include "billing/ledger/archive.h"
#include "billing/price/zone.h"
#include "common/base/fs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CENTURY_MS (36500ULL * SECONDS_PER_DAY * 1000)

struct billing *billing;
struct settings settings;
struct test_life described;
Reading levels;
CallHeader limits;
struct err failure;

static char dir[64];
static pid_t redis_pid;
static struct loop *loop;
static struct sender senders[8];
static size_t sender_count;
static struct buf rows;

static void on_archived(void *is_done, uint64_t seal_number, const struct err *err) {
    assert_ok(err ? -1 : 0, err);
    *(bool *)is_done = true;
}

void rig_archive(int64_t us) {
    bool is_done = false;
    archiver_flush(billing->archiver, (uint64_t)(NOON_US + us) / US_PER_S / SECONDS_PER_HOUR, on_archived, &is_done);
    while (!is_done) loop_turn(loop);
}

static void start(void) {
    assert_non_null(billing = billing_start(loop, &settings, NULL, &failure));
    while (!billing->is_ready) {
        assert_int_equal(waitpid(redis_pid, NULL, WNOHANG), 0);
        loop_turn(loop);
    }
    rig_archive(-NOON_US); /* So that the round with which it starts is over. */
}

static void stop(void) {
    billing_stop(billing);
    while (sender_count) call_close(senders[--sender_count].call, NULL);
}

void rig_restart(void) {
    stop();
    start();
}

int rig_set_up(void **state) {
    (void)snprintf(dir, sizeof dir, "/tmp/bothy-billing-XXXXXX");
    assert_non_null(mkdtemp(dir));
    settings = (struct settings){ .redis = { mem_printf("unix:%s/redis.sock", dir), "" },
                                  .store = { mem_printf("%s/store", dir) },
                                  .audit_retention_ms = CENTURY_MS,
                                  .audit_entries = 10000,
                                  .archive_delay_ms = CENTURY_MS,
                                  .default_plan = "reserved",
                                  .issuer_name = "",
                                  .issuer_address = "",
                                  .issuer_tax_id = "",
                                  .stripe_key_file = "" };
    zones_start();
    if ((redis_pid = fork()) == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("redis-server", "redis-server", "--port", "0", "--unixsocket",
               text_after(settings.redis.address, "unix:"), "--dir", dir, "--appendonly", "yes", "--appendfsync",
               "always", "--logfile", "log", NULL);
        perror("cannot run redis-server");
        _exit(1);
    }
    loop = loop_new(&failure);
    start();
    (void)ask_redis("HSET", "cluster:nodes", "n1", "00");
    rig_restart();
    levels = (Reading)BOTHY__INTERNAL__V1__READING__INIT;
    test_life_init(&described);
    limits = (CallHeader)CALL_HEADER_INIT;
    return 0;
}

int rig_tear_down(void **state) {
    stop();
    free(settings.redis.address);
    free(settings.store.address);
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
    redis_call_words(billing->redis, on_number, &number, words);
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
    billing_accept(billing, server, peer);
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
    Reading reading = levels, *list = &reading;
    reading.workspace_id = life_is_span(&described.life) ? described.life.span_id : described.placement.id;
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

void send_whole_life(struct sender *sender, int64_t start_us, int64_t length_us) {
    send_life(sender, start_us, false);
    send_reading(sender, start_us + length_us, (uint64_t)(length_us / US_PER_S), true);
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
    CallHeader header = limits;
    header.tenant = (char *)caller;
    header.by_operator = !*caller;
    struct call *server, *client = call_open(loop, method, &header, &server);
    call_watch(client, wake, NULL);
    call_send(client, request);
    call_finish(client);
    billing_accept(billing, server, (struct bus_peer){ ROLE_EDGE, "e1" });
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

char *export_text(const ExportRequest *request) {
    struct call *call = export_open("", request);
    const Bothy__V1__UsageServiceExportResponse *response;
    scoped(buf_free) struct buf text = { 0 };
    enum call_event event;
    while ((event = await(call, &response)) == CALL_MESSAGE) buf_append(&text, slice_of_bytes(response->data));
    call_close(call, NULL);
    assert_ok(event == CALL_DONE ? 0 : -1, &failure);
    return mem_strdup(buf_cstr(&text));
}
