#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/net/connection.h"

#include <assert.h>

static void wake(struct http_exchange *exchange) {
    if (exchange->wake.run) task_schedule(&exchange->wake);
}

static void free_if_unused(struct http_exchange *exchange) {
    if (exchange->connection || exchange->holding == HOLDER_HOLDS) return;
    task_cancel(&exchange->wake);
    timer_free(exchange->linger);
    head_store_free(&exchange->head);
    head_store_free(&exchange->trailers);
    head_store_free(&exchange->out_trailers);
    buf_free(&exchange->in);
    buf_free(&exchange->out);
    free(exchange->failure);
    buf_free(&exchange->added_fields);
    free(exchange);
}

/* The protocol, if anything can still be sent; and it will have its turn to write. */
static const struct protocol *writer(struct http_exchange *exchange) {
    if (http_peer_closed(exchange)) return NULL;
    task_schedule(&exchange->connection->run);
    return exchange->connection->protocol;
}

/* ---- For protocols ---- */

struct http_exchange *exchange_new(struct loop *loop, struct connection *connection, int version) {
    struct http_exchange *exchange = mem_new(struct http_exchange);
    exchange->wake.loop = loop;
    exchange->connection = connection;
    exchange->version = version;
    exchange->serves = connection && connection_serves(connection);
    exchange->holding = exchange->serves ? HOLDER_AWAITED : HOLDER_HOLDS;
    if (exchange->serves) memcpy(exchange->peer_address, connection->peer_address, sizeof exchange->peer_address);
    return exchange;
}

static void hand_over(void *ctx) {
    struct http_exchange *exchange = ctx;
    const struct http_server_options *options = &exchange->connection->owner->options;
    exchange->holding = HOLDER_HOLDS;
    exchange->wake.run = NULL;
    options->handle(options->ctx, exchange);
}

void exchange_got_head(struct http_exchange *exchange) {
    exchange->has_head = true;
    if (exchange->serves) {
        exchange->is_head_request = text_equal(exchange->head.head.method, "HEAD");
        exchange->wake.run = hand_over;
        exchange->wake.ctx = exchange;
        connection_enter(exchange->connection, PHASE_BUSY);
    }
    wake(exchange);
}

void exchange_got_bytes(struct http_exchange *exchange, struct slice bytes) {
    exchange->head.expects_continue = false;
    if (exchange->holding == HOLDER_CLOSED || exchange->failure || exchange->received_all) return;
    buf_append(&exchange->in, bytes);
    wake(exchange);
}

void exchange_got_end(struct http_exchange *exchange) {
    if (exchange->failure || exchange->received_all) return;
    exchange->received_all = true;
    if (!exchange->serves) exchange->connection->served = true;
    wake(exchange);
}

void exchange_stop_sending(struct http_exchange *exchange) {
    if (exchange->peer_closed) return;
    exchange->peer_closed = true;
    wake(exchange);
}

void exchange_fail(struct http_exchange *exchange, const struct err *cause) {
    exchange_stop_sending(exchange);
    if (exchange->received_all || exchange->failure) return;
    exchange->failure = mem_copy(cause, sizeof *cause);
    wake(exchange);
}

void exchange_check_room(struct http_exchange *exchange) {
    bool full = !http_has_room(exchange);
    if (exchange->was_full && !full) wake(exchange);
    exchange->was_full = full;
}

void exchange_detach(struct http_exchange *exchange) {
    exchange->connection = NULL;
    free_if_unused(exchange);
}

void exchange_refuse(struct http_exchange *exchange, const struct err *cause) {
    int status = cause->reason == ERR_TOO_BIG ? 431 : cause->reason == ERR_DEADLINE_EXCEEDED ? 408 : 400;
    scoped(buf_free) struct buf body = { 0 };
    buf_printf(&body, "%s\n", cause->text);
    exchange_send_head(exchange, &(struct http_head){ .status = status,
                                                      .length = (int64_t)body.len,
                                                      .fields = HTTP_FIELDS({ "content-type", "text/plain" }) });
    http_send(exchange, buf_slice(&body));
    http_finish(exchange, HTTP_NO_FIELDS);
    exchange_fail(exchange, cause);
    if (exchange->holding == HOLDER_AWAITED) http_close(exchange);
}

/* ---- For holders ---- */

void http_close(struct http_exchange *exchange) {
    if (!exchange) return;
    assert(exchange->holding != HOLDER_CLOSED);
    http_watch(exchange, NULL, NULL);
    exchange->holding = HOLDER_CLOSED;
    if (exchange->connection)
        exchange->connection->protocol->release(exchange);
    else
        free_if_unused(exchange);
}

void http_watch(struct http_exchange *exchange, loop_fn *callback, void *ctx) {
    exchange->wake.run = callback;
    exchange->wake.ctx = ctx;
    if (callback)
        task_schedule(&exchange->wake);
    else
        task_cancel(&exchange->wake);
}

int http_version(const struct http_exchange *exchange) { return exchange->version; }

const char *http_peer_address(const struct http_exchange *exchange) { return exchange->peer_address; }

void **http_connection_tag(struct http_exchange *exchange) {
    return exchange->connection ? &exchange->connection->tag : NULL;
}

void http_retire_connection(struct http_exchange *exchange) {
    if (exchange->connection) connection_retire(exchange->connection);
}

const struct http_head *http_head(const struct http_exchange *exchange) {
    return exchange->has_head ? &exchange->head.head : NULL;
}

enum http_event http_peek(struct http_exchange *exchange, struct slice *ret_bytes, struct err *err) {
    *ret_bytes = buf_slice(&exchange->in);
    if (exchange->awaits_switch && !exchange->peer_closed) return HTTP_WAIT;
    if (exchange->in.len && !exchange->awaits_switch) return HTTP_BYTES;
    if (exchange->received_all) return HTTP_DONE;
    if (exchange->failure) {
        *err = *exchange->failure;
        return HTTP_FAILED;
    }
    if (exchange->serves && exchange->head.expects_continue && !exchange->head_sent) {
        const struct protocol *protocol = writer(exchange);
        if (protocol) protocol->send_continue(exchange);
        exchange->head.expects_continue = false;
    }
    return HTTP_WAIT;
}

void http_consume(struct http_exchange *exchange, size_t len) {
    buf_consume(&exchange->in, len);
    if (exchange->in.len == 0) buf_free(&exchange->in);
    if (exchange->connection && len) exchange->connection->protocol->consumed(exchange, len);
}

struct http_fields http_trailers(const struct http_exchange *exchange) {
    return exchange->received_all ? exchange->trailers.head.fields : HTTP_NO_FIELDS;
}

enum http_retry http_retry(const struct http_exchange *exchange) { return exchange->retry; }

bool http_peer_closed(const struct http_exchange *exchange) { return exchange->peer_closed || !exchange->connection; }

bool http_has_room(const struct http_exchange *exchange) {
    return http_peer_closed(exchange) || exchange->connection->protocol->backlog(exchange) < HTTP_SEND_QUEUE_BYTES;
}

static void give_up(struct http_exchange *exchange, const char *why) {
    const struct protocol *protocol = writer(exchange);
    if (!protocol) return;
    struct err err;
    err_set(&err, ERR_INTERNAL, 0, "%s", why);
    exchange_fail(exchange, &err);
    protocol->abort(exchange);
}

void exchange_send_head(struct http_exchange *exchange, const struct http_head *head) {
    bool switching = exchange->serves ? head->status == 101 : head->upgrade && exchange->version == 11;
    bool bodiless = exchange->serves && !head_response_has_body(head->status, exchange->is_head_request);
    exchange->head_sent = true;
    exchange->finished = !switching && (bodiless || head->length == 0);
    exchange->unsent_length = !switching ? head->length : exchange->serves ? HTTP_LENGTH_UNKNOWN : 0;
    const struct protocol *protocol = writer(exchange);
    if (!protocol) return;
    protocol->send_head(exchange, head, exchange->finished);
    exchange_check_room(exchange);
}

void http_add_fields(struct http_exchange *exchange, struct http_fields fields) {
    for (size_t i = 0; i < fields.count; i++)
        buf_printf(&exchange->added_fields, "%s%c%s%c", fields.items[i].name, 0, fields.items[i].value, 0);
    exchange->added_count += fields.count;
}

static void send_head_with_added_fields(struct http_exchange *exchange, struct http_head head) {
    size_t count = head.fields.count + exchange->added_count;
    scoped(drop_mem) struct http_field *all = mem_alloc(count, sizeof *all);
    const char *name = (const char *)exchange->added_fields.ptr;
    for (size_t i = 0; i < head.fields.count; i++) all[i] = head.fields.items[i];
    for (size_t i = head.fields.count; i < count; i++) {
        all[i] = (struct http_field){ name, name + strlen(name) + 1 };
        name = all[i].value + strlen(all[i].value) + 1;
    }
    head.fields = (struct http_fields){ all, count };
    exchange_send_head(exchange, &head);
}

void http_respond(struct http_exchange *exchange, const struct http_head *head) {
    if (http_peer_closed(exchange)) return;
    assert(exchange->serves && !exchange->head_sent);
    bool switches = head->status == 101 && head->upgrade && exchange->head.head.upgrade;
    int lowest = exchange->awaits_switch ? 300 : 200;
    if (!switches && (head->status < lowest || head->status > 599))
        give_up(exchange, "that status cannot answer this request");
    else if (exchange->added_count)
        send_head_with_added_fields(exchange, *head);
    else
        exchange_send_head(exchange, head);
}

void http_send(struct http_exchange *exchange, struct slice bytes) {
    const struct protocol *protocol = exchange->finished || bytes.len == 0 ? NULL : writer(exchange);
    if (!protocol) return;
    assert(exchange->head_sent);
    if (exchange->unsent_length != HTTP_LENGTH_UNKNOWN) {
        if (bytes.len > (uint64_t)exchange->unsent_length) {
            give_up(exchange, "the body is longer than its head said");
            return;
        }
        exchange->unsent_length -= (int64_t)bytes.len;
    }
    protocol->send(exchange, bytes);
    exchange_check_room(exchange);
}

void http_finish(struct http_exchange *exchange, struct http_fields trailers) {
    const struct protocol *protocol = exchange->finished ? NULL : writer(exchange);
    if (!protocol) return;
    assert(exchange->head_sent);
    if (exchange->unsent_length > 0) {
        give_up(exchange, "the body is shorter than its head said");
        return;
    }
    exchange->finished = true;
    protocol->finish(exchange, trailers);
}

void http_reply(struct http_exchange *exchange, int status, struct http_fields fields, struct slice body) {
    http_respond(exchange, &(struct http_head){ .status = status, .length = (int64_t)body.len, .fields = fields });
    http_send(exchange, body);
    http_finish(exchange, HTTP_NO_FIELDS);
    http_close(exchange);
}
