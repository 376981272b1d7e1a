#include "nodelet/keep/courier.h"

#include "common/base/clock.h"
#include "common/crypto.h"
#include "common/metric.h"
#include "proto/seal.h"

#include <sys/param.h>

#include <openssl/sha.h>

#define PAUSE_MS 250
#define CANCEL_LOOK_MS 100
#define ANSWER_WAIT_MS 30000

METRIC(sent, counter, "bothy_store_sent_bytes_total", "Bytes that this node has written to the store.")
METRIC(fetched, counter, "bothy_store_fetched_bytes_total", "Bytes that this node has read from the store.")

struct question {
    struct courier *courier;
    enum method_id method;
    const void *request;
    struct call *call;
    struct timer *timer;
    uint64_t deadline_ms;
    void *response;
    struct err *err;
};

static void on_answer(void *ctx, const void *response, const struct err *err) {
    struct question *question = ctx;
    if (err) *question->err = *err;
    question->response = response ? message_clone(response) : NULL;
    call_close(question->call, NULL);
    timer_free(question->timer);
    thread_resume(question->courier->thread);
}

static void on_look(void *ctx) {
    struct question *question = ctx;
    if (question->courier->cancelled || clock_monotonic_ms() >= question->deadline_ms)
        on_answer(question, NULL, &(struct err){ ERR_UNAVAILABLE, "the scheduler has not answered" });
}

static void send_question(void *ctx) {
    struct question *question = ctx;
    question->deadline_ms = clock_monotonic_ms() + ANSWER_WAIT_MS;
    question->timer = timer_new(question->courier->loop, on_look, question);
    timer_repeat(question->timer, CANCEL_LOOK_MS);
    question->call = bus_client_call(question->courier->scheduler, question->method, NULL);
    call_ask(question->call, question->request, on_answer, question);
}

static bool tries_again(uint64_t began_ms, struct err *err) {
    return err->reason == ERR_UNAVAILABLE && clock_monotonic_ms() < began_ms + COURIER_PATIENCE_MS &&
           thread_sleep(PAUSE_MS, err) == 0;
}

static void *ask(struct courier *courier, enum method_id method, const void *request, struct err *err) {
    struct question question = { .courier = courier, .method = method, .request = request, .err = err };
    if (!courier->scheduler) err_set(err, ERR_UNAVAILABLE, 0, "the node has no scheduler");
    if (!courier->scheduler || thread_check(err) < 0) return NULL;
    uint64_t began_ms = clock_monotonic_ms();
    do thread_await_loop(send_question, &question);
    while (!question.response && tries_again(began_ms, err));
    return question.response;
}

Look *courier_look(struct courier *courier, struct err *err) {
    Bothy__Internal__V1__TreeServiceLookRequest request = BOTHY__INTERNAL__V1__TREE_SERVICE_LOOK_REQUEST__INIT;
    request.subject = &courier->subject;
    return ask(courier, METHOD_TREE_LOOK, &request, err);
}

static char *sign(struct courier *courier, struct slice pack_id, bool writes, struct err *err) {
    Bothy__Internal__V1__TreeServiceSignRequest request = BOTHY__INTERNAL__V1__TREE_SERVICE_SIGN_REQUEST__INIT;
    request.subject = &courier->subject;
    request.pack_id = bytes_of_slice(pack_id);
    request.writes = writes;
    scoped(drop_message) Bothy__Internal__V1__TreeServiceSignResponse *response =
        ask(courier, METHOD_TREE_SIGN, &request, err);
    return response ? mem_strdup(response->url) : NULL;
}

int courier_put(struct courier *courier, struct slice pack_id, struct slice pack, struct err *err) {
    scoped(drop_mem) char *url = sign(courier, pack_id, true, err);
    if (!url) return -1;
    for (uint64_t began_ms = clock_monotonic_ms(); store_guest_put(courier->store, url, pack, err) < 0;)
        if (!tries_again(began_ms, err)) return -1;
    courier->sent_bytes += pack.len;
    metric_add(&sent, (int64_t)pack.len);
    return 0;
}

int courier_get(struct courier *courier, struct slice pack_id, uint32_t offset, uint32_t length, struct buf *out,
                struct err *err) {
    scoped(drop_mem) char *url = sign(courier, pack_id, false, err);
    if (!url) return -1;
    for (uint64_t began_ms = clock_monotonic_ms();; buf_consume(out, out->len)) {
        if (store_guest_get(courier->store, url, offset, MIN(length, PACK_BYTES_MAX), out, err) == 0) break;
        if (err->reason == ERR_FILE_NOT_FOUND)
            return err_set(err, ERR_DATA_LOSS, 0, "a pack is missing from the store (%s); restore it from a backup",
                           err->text);
        if (!tries_again(began_ms, err)) return -1;
    }
    metric_add(&fetched, (int64_t)out->len);
    return 0;
}

Head *courier_read_head(struct courier *courier, ProtobufCBinaryData place, struct err *err) {
    struct chunk chunk = { 0 };
    scoped(buf_free) struct buf bytes = { 0 };
    if (chunk_parse(slice_of_bytes(place), &chunk) &&
        courier_get(courier, slice_of(&chunk.pack, PACK_ID_BYTES), le32toh(chunk.offset), le32toh(chunk.stored_bytes),
                    &bytes, err) < 0)
        return NULL;
    scoped(drop_message) Head *head =
        seal_open_chunk(&chunk, buf_slice(&bytes), &bothy__internal__v1__head__descriptor, err);
    if (!head || head->n_trees) return take_ptr(&head);
    err_set(err, ERR_DATA_LOSS, 0, "its head in the store names no tree");
    return NULL;
}

Commit *courier_commit(struct courier *courier, const Look *look, const Head *head, int64_t time_us,
                       uint64_t size_bytes, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(head, &packed);
    struct chunk chunk = { seal_pack_id(courier->subject.id, courier->subject.generation), 0,
                           htole32((uint32_t)packed.len), htole32((uint32_t)packed.len) };
    crypto_random(chunk.pack.bytes + PACK_ID_BYTES / 2, PACK_ID_BYTES / 2);
    (void)SHA256(packed.ptr, packed.len, chunk.sha256);
    if (courier_put(courier, slice_of(&chunk.pack, PACK_ID_BYTES), buf_slice(&packed), err) < 0) return NULL;

    Commit commit = BOTHY__INTERNAL__V1__COMMIT__INIT;
    commit.head = bytes_of_slice(chunk_slice(&chunk));
    commit.generation = courier->subject.generation;
    commit.number = (look->commit ? look->commit->number : 0) + 1;
    commit.time_us = time_us;
    CommitRequest request = BOTHY__INTERNAL__V1__TREE_SERVICE_COMMIT_REQUEST__INIT;
    request.subject = &courier->subject;
    request.commit = &commit;
    request.tree = head->trees[0];
    request.size_bytes = size_bytes;
    request.revision = head->revision;
    request.replaced = look->replaced;
    scoped(drop_message) void *answer = ask(courier, METHOD_TREE_COMMIT, &request, err);
    return answer ? message_clone(&commit) : NULL;
}
