/* An errand's HTTP request, and its response. */
#include "common/base/text.h"
#include "edge/errand/internal.h"
#include "proto/json.h"

#define BODY_WAIT_MS 120000
#define KEEP_ALIVE_MS 30000

const struct http_head *errand_head(const struct errand *errand) { return http_head(errand->exchange); }

int errand_read(struct errand *errand, struct slice *ret_bytes, struct err *err) {
    if (errand->lent_bytes) http_consume(errand->exchange, errand->lent_bytes);
    errand->lent_bytes = 0;
    enum http_event event;
    while ((event = http_peek(errand->exchange, ret_bytes, err)) == HTTP_WAIT)
        if (errand_await_client(errand, err) < 0) return -1;
    if (event == HTTP_BYTES) errand->lent_bytes = ret_bytes->len;
    return event == HTTP_FAILED ? -1 : event == HTTP_BYTES;
}

static void on_late(void *errand) {
    errand_cut(errand, &(struct err){ ERR_DEADLINE_EXCEEDED, "the request's body took too long; send it sooner" });
}

int errand_read_body(struct errand *errand, size_t bytes_max, struct buf *out, struct err *err) {
    scoped(drop_timer) struct timer *timer = timer_new(errand->errands->loop, on_late, errand);
    timer_start(timer, BODY_WAIT_MS);
    int rc;
    for (struct slice bytes; (rc = errand_read(errand, &bytes, err)) > 0; buf_append(out, bytes)) {
        if (bytes.len > bytes_max - out->len)
            return err_set(err, ERR_TOO_BIG, 0, "the request is over %s; send less at once", text_size(bytes_max).text);
        if (errand_hold(errand, bytes.len, err) < 0) return -1;
    }
    return rc;
}

void errand_add_field(struct errand *errand, const char *name, const char *value) {
    http_add_fields(errand->exchange, HTTP_FIELDS({ name, value }));
}

void errand_reply(struct errand *errand, int status, json_t *body) {
    scoped(buf_free) struct buf text = { 0 };
    if (body) json_append(&text, body);
    http_reply(take_ptr(&errand->exchange), status, HTTP_FIELDS({ "content-type", "application/json" }),
               buf_slice(&text));
}

void errand_begin(struct errand *errand, const char *content_type) {
    if (errand->has_begun) return;
    errand->has_begun = true;
    http_respond(errand->exchange, &(struct http_head){ .status = 200,
                                                        .length = HTTP_LENGTH_UNKNOWN,
                                                        .fields = HTTP_FIELDS({ "content-type", content_type }) });
}

bool errand_has_begun(const struct errand *errand) { return errand->has_begun; }

int errand_write(struct errand *errand, struct slice bytes, struct err *err) {
    http_send(errand->exchange, bytes);
    while (!http_has_room(errand->exchange))
        if (errand_await_client(errand, err) < 0) return -1;
    return 0;
}

static void send_filler(void *ctx) {
    struct errand *errand = ctx;
    if (errand->exchange && http_has_room(errand->exchange)) http_send(errand->exchange, buf_slice(&errand->filler));
}

void errand_keep_alive(struct errand *errand, struct slice bytes) {
    if (errand->keep_alive) return;
    buf_append(&errand->filler, bytes);
    errand->keep_alive = timer_new(errand->errands->loop, send_filler, errand);
    timer_repeat(errand->keep_alive, KEEP_ALIVE_MS);
}
