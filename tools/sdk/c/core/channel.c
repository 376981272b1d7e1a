#include "tools/sdk/c/core/channel.h"

#include "common/base/text.h"
#include "common/net/client.h"
#include "tools/sdk/c/core/status.h"

#include <assert.h>
#include <endian.h>

#define CONNECT_TIMEOUT_MS 10000
/* A request is kept for a second try until it grows past this. */
#define REPLAY_BYTES_MAX (64 * KIB)
/* Before each message: a flag for compression, and a big-endian length. */
#define PREFIX_BYTES 5

struct channel {
    struct loop *loop;
    struct url url;
    struct tls *tls;
    struct http_client *connection;

    /* The call being carried. */
    struct call *call;
    struct http_exchange *exchange;
    char *authorization;
    struct buf received; /* Less than one message, or what the caller has no room for yet. */
    struct buf replay;
    bool can_replay;
    struct bothy_error refusal;
};

/* Drops the general remedy from a sentence of common/net, to make way for one that fits a client. */
static const char *cause_of(struct err *err) {
    char *remedy = strstr(err->text, "; ");
    if (remedy) *remedy = '\0';
    return err->text;
}

struct channel *channel_new(struct loop *loop, const struct url *url, const char *ca_file, struct err *err) {
    struct tls *tls = tls_client_new(ca_file, err);
    if (!tls) {
        err_set(err, err->reason, 0, "%s; set BOTHY_CA to the cluster's CA file, as `bothy env` prints it",
                cause_of(err));
        return NULL;
    }
    struct channel *channel = mem_new(struct channel);
    *channel = (struct channel){ .loop = loop, .url = *url, .tls = tls };
    return channel;
}

static void finish(struct channel *channel, const struct err *err) {
    call_close(take_ptr(&channel->call), err);
    http_close(take_ptr(&channel->exchange));
    free(take_ptr(&channel->authorization));
    buf_free(&channel->received);
    buf_free(&channel->replay);
}

void channel_hang_up(struct channel *channel) {
    if (!channel->call) return;
    finish(channel, &(struct err){ ERR_CANCELED, "the call was cancelled" });
    http_client_poll(channel->connection);
}

void channel_disconnect(struct channel *channel) {
    channel_hang_up(channel);
    http_client_free(take_ptr(&channel->connection));
}

void channel_free(struct channel *channel) {
    if (!channel) return;
    channel_disconnect(channel);
    tls_free(channel->tls);
    free(channel);
}

const struct bothy_error *channel_refusal(const struct channel *channel) {
    return channel->refusal.code ? &channel->refusal : NULL;
}

static void send_bytes(struct channel *channel, struct slice bytes) {
    http_send(channel->exchange, bytes);
    if (channel->replay.len + bytes.len > REPLAY_BYTES_MAX) channel->can_replay = false;
    if (channel->can_replay) buf_append(&channel->replay, bytes);
}

static void send_requests(struct channel *channel) {
    while (http_has_room(channel->exchange) && !http_peer_closed(channel->exchange)) {
        struct slice packed;
        struct err ignored;
        enum call_event event = call_receive_bytes(channel->call, &packed, &ignored);
        if (event == CALL_DONE) http_finish(channel->exchange, HTTP_NO_FIELDS);
        if (event != CALL_MESSAGE) return;
        uint8_t prefix[PREFIX_BYTES] = { 0 };
        memcpy(prefix + 1, &(uint32_t){ htobe32((uint32_t)packed.len) }, sizeof(uint32_t));
        send_bytes(channel, slice_of(prefix, sizeof prefix));
        send_bytes(channel, packed);
    }
}

/* 1 if it passed a message on, 0 if none is whole yet, or -1. */
static int pass_response(struct channel *channel, struct err *err) {
    struct buf *received = &channel->received;
    if (received->len < PREFIX_BYTES) return 0;
    uint32_t len;
    memcpy(&len, received->ptr + 1, sizeof len);
    len = be32toh(len);
    if (received->ptr[0] != 0 || len > MESSAGE_BYTES_MAX)
        return err_set(err, ERR_MALFORMED, 0, "%s sent a message that is compressed or over %s; check any proxy there",
                       channel->url.authority, text_size(MESSAGE_BYTES_MAX).text);
    if (received->len - PREFIX_BYTES < len) return 0;
    call_send_bytes(channel->call, slice_of(received->ptr + PREFIX_BYTES, len));
    buf_consume(received, PREFIX_BYTES + len);
    return 1;
}

static int check_head(const struct channel *channel, const struct http_head *head, struct err *err) {
    if (head->status == 200 && text_after(http_field(head->fields, "content-type") ?: "", "application/grpc")) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0,
                   "https://%s answered with HTTP status %d and no gRPC; check that BOTHY_URL names the cluster's API",
                   channel->url.authority, head->status);
}

static int read_end(struct channel *channel, struct err *err) {
    struct http_fields fields = http_trailers(channel->exchange);
    if (fields.count == 0) fields = http_head(channel->exchange)->fields; /* An early error has no trailers. */
    if (status_read(fields, &channel->refusal, err) < 0) return -1;
    if (channel->received.len == 0) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the answer ended inside a message; check any proxy before the cluster");
}

/* Adds what to do about it. */
static int explain_failure(const struct channel *channel, struct err *err) {
    const char *authority = channel->url.authority;
    if (err->reason == ERR_UNTRUSTED_CERTIFICATE)
        return err_set(err, err->reason, 0, "%s; set BOTHY_CA to the CA file of the cluster at https://%s",
                       cause_of(err), authority);
    if (!http_head(channel->exchange) && http_retry(channel->exchange) == HTTP_RETRY_SAFE)
        return err_set(err, ERR_UNAVAILABLE, 0, "%s; start the cluster with `sudo bothy up`, or check BOTHY_URL",
                       cause_of(err));
    return err_set(err, ERR_UNAVAILABLE, 0,
                   "the call to https://%s broke off (%s), so its outcome is unknown; check that the cluster is up",
                   authority, cause_of(err));
}

static void request(struct channel *channel);

/* A kept connection may have been closed just as the request set out. */
static bool try_again(struct channel *channel) {
    enum http_retry retry = http_retry(channel->exchange);
    bool harmless = retry == HTTP_RETRY_SAFE ||
                    (retry == HTTP_RETRY_IF_IDEMPOTENT && call_method(channel->call)->effect == EFFECT_READS);
    if (!channel->can_replay || !harmless) return false;
    http_close(take_ptr(&channel->exchange));
    http_client_free(take_ptr(&channel->connection));
    request(channel);
    http_send(channel->exchange, buf_slice(&channel->replay));
    return true;
}

/* 1 while the call goes on, 0 when it has succeeded, or -1. */
static int receive_responses(struct channel *channel, struct err *err) {
    const struct http_head *head = http_head(channel->exchange);
    if (head && check_head(channel, head, err) < 0) return -1;
    while (call_has_room(channel->call)) {
        int passed = pass_response(channel, err);
        if (passed < 0) return -1;
        if (passed) continue;
        struct slice bytes;
        switch (http_peek(channel->exchange, &bytes, err)) {
        case HTTP_WAIT: return 1;
        case HTTP_DONE: return read_end(channel, err);
        case HTTP_FAILED: return !head && try_again(channel) ? 1 : explain_failure(channel, err);
        case HTTP_BYTES: buf_append(&channel->received, bytes); http_consume(channel->exchange, bytes.len);
        }
    }
    return 1;
}

static void pump(void *ctx) {
    struct channel *channel = ctx;
    struct err err;
    send_requests(channel);
    int going = receive_responses(channel, &err);
    if (going <= 0) finish(channel, going < 0 ? &err : NULL);
}

static void request(struct channel *channel) {
    if (channel->connection) {
        http_client_poll(channel->connection);
        if (!http_client_ready(channel->connection)) http_client_free(take_ptr(&channel->connection));
    }
    channel->can_replay = channel->connection != NULL;
    if (!channel->connection)
        channel->connection =
            http_client_dial(channel->loop, channel->tls, channel->url.host, channel->url.port, CONNECT_TIMEOUT_MS);

    const CallHeader *header = call_header(channel->call);
    struct http_field fields[] = {
        { "content-type", "application/grpc" },         { "te", "trailers" },
        { "user-agent", "libbothy/" BOTHY_VERSION },    { "authorization", channel->authorization },
        { "idempotency-key", header->idempotency_key }, { "bothy-tenant", header->tenant },
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].value[0]) fields[count++] = fields[i];
    struct method_path path = method_path(call_method(channel->call));
    struct http_head head = { .method = "POST",
                              .authority = channel->url.authority,
                              .path = path.text,
                              .length = HTTP_LENGTH_UNKNOWN,
                              .fields = { fields, count } };
    channel->exchange = http_request(channel->connection, &head);
    http_watch(channel->exchange, pump, channel);
}

void channel_carry(struct channel *channel, struct call *server, const char *token) {
    assert(!channel->call);
    channel->call = server;
    channel->authorization = mem_printf("Bearer %s", token);
    channel->refusal.code = CODE_OK;
    call_watch(server, pump, channel); /* First, so that the head and the first message leave in one packet. */
    request(channel);
}
