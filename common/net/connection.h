/* What joins a stream, a version of HTTP and the exchanges on it, for servers and clients. Private to this folder.
 *
 * All I/O happens in connection_run. It calls no holder but only schedules their tasks, and the calls of holders only
 * change buffers and schedule it. So nothing here is ever entered twice, and a turn's writes leave together. */
#pragma once

#include "common/net/rules.h"
#include "common/net/server.h"
#include "common/net/stream.h"

#include <netinet/in.h>

/* What a connection is waiting for. Each has its own time limit. */
enum phase { PHASE_BUSY, PHASE_HANDSHAKE, PHASE_IDLE, PHASE_HEAD, PHASE_DRAIN, PHASE_LINGER };

struct connection;

/* A version of HTTP. It keeps its state in connection->session. */
struct protocol {
    bool (*wants_input)(const struct connection *connection);
    void (*input)(struct connection *connection, struct slice bytes);
    /* The peer has stopped sending; unless stream.ended, input remains unread. Returns whether to carry on. */
    bool (*input_ends)(struct connection *connection);
    /* Does the work that was put off. Returns true if it stopped because the stream's backlog is full. */
    bool (*pump)(struct connection *connection);
    enum phase (*settle)(struct connection *connection); /* After the stream was flushed. */
    void (*expire)(struct connection *connection);       /* PHASE_IDLE or PHASE_HEAD has lasted too long. */
    void (*retire)(struct connection *connection);       /* A server's takes no further request. May be repeated. */
    void (*stop)(struct connection *connection);         /* Abandons its exchanges, and frees the session. */

    bool (*can_request)(const struct connection *connection);
    /* These are called only while the peer has not closed. `ends`: no body follows. */
    void (*send_head)(struct http_exchange *exchange, const struct http_head *head, bool ends);
    void (*send_continue)(struct http_exchange *exchange);
    void (*send)(struct http_exchange *exchange, struct slice bytes);
    void (*finish)(struct http_exchange *exchange, struct http_fields trailers);
    size_t (*backlog)(const struct http_exchange *exchange);
    void (*consumed)(struct http_exchange *exchange, size_t len);
    void (*abort)(struct http_exchange *exchange);
    void (*release)(struct http_exchange *exchange); /* The holder has closed it. Detach it, now or later. */
};

void http1_start(struct connection *connection);
void http2_start(struct connection *connection);

/* What the connections of one server share, or a client's alone. */
struct owner {
    struct http_server_options options; /* A client has no `handle`. A limit of 0 is none. */
    struct head_date date;
    TAILQ_HEAD(, connection) resting; /* A server's that are not in PHASE_BUSY, the longest so first. */
    void (*ended)(struct owner *owner, struct connection *connection); /* It may free the connection. */
};

enum connection_state { CONNECTION_OPEN, CONNECTION_CLOSING, CONNECTION_ABORTING, CONNECTION_ENDED };

struct connection {
    struct owner *owner;
    struct task run;
    struct timer *timer;
    enum phase phase;
    uint64_t granted_ms; /* To this phase, so far. */
    enum connection_state state;
    struct err *cause; /* Why it is no longer open. */
    struct stream stream;
    bool unframed; /* Closing would look like the proper end of what is being sent, so aborting must reset. */
    bool served;   /* A client has had a whole response on it. */
    bool retired;
    bool asks_for_http1; /* A client with TLS otherwise needs HTTP/2. */
    const struct protocol *protocol;
    void *session, *tag;
    char peer_address[INET6_ADDRSTRLEN];
    LIST_ENTRY(connection) link;
    TAILQ_ENTRY(connection) resting_link;
    uint64_t resting_since_ms;
};

struct connection *connection_new(struct loop *loop, struct owner *owner);
/* Takes the socket. With the owner's TLS it shakes hands first; a client gives the `host` to expect. Without, it speaks
 * HTTP/1.1 unless a protocol has been started. */
void connection_attach(struct connection *connection, int fd, const char *host);
void connection_free(struct connection *connection); /* Without calling `ended`. */
void connection_run(struct connection *connection);  /* It may end, and so be freed. */
void connection_enter(struct connection *connection, enum phase phase);
/* These take effect in the next run. Closing first delivers the backlog; aborting only tries once. */
void connection_close(struct connection *connection, const struct err *cause);
void connection_abort(struct connection *connection, const struct err *cause);
void connection_retire(struct connection *connection);

static inline bool connection_serves(const struct connection *connection) { return connection->owner->options.handle; }
static inline bool connection_is_full(const struct connection *connection) {
    return stream_backlog(&connection->stream) >= HTTP_SEND_QUEUE_BYTES;
}
/* The value of the `date` field to add to this head, or NULL. */
const char *connection_date_for(struct connection *connection, const struct http_head *head);

/* ---- An exchange, as a protocol sees it. It is freed once it is both detached and not held. ---- */

enum holding { HOLDER_AWAITED, HOLDER_HOLDS, HOLDER_CLOSED };

struct http_exchange {
    struct task wake;
    struct connection *connection; /* NULL once it is detached. */
    enum holding holding;
    bool serves, is_head_request;
    int version;
    char peer_address[INET6_ADDRSTRLEN];

    struct head_store head, trailers;
    struct buf in;
    bool has_head, received_all, peer_closed;
    struct err *failure;
    enum http_retry retry;

    struct buf added_fields; /* Names and values, each with its NUL. */
    size_t added_count;
    bool head_sent, finished, was_full;
    int64_t unsent_length; /* Or HTTP_LENGTH_UNKNOWN. */

    /* HTTP/2 only. */
    int32_t stream_id; /* 0 once the stream is closed. */
    struct buf out;
    struct head_store out_trailers;
    size_t consumed_bytes;
    bool wide_window;
    bool awaits_switch; /* What has come of a WebSocket is held back until its 101. */
    struct timer *linger;
    LIST_ENTRY(http_exchange) link;
};

struct http_exchange *exchange_new(struct loop *loop, struct connection *connection, int version);
void exchange_send_head(struct http_exchange *exchange, const struct http_head *head);
void exchange_got_head(struct http_exchange *exchange); /* `head` is sealed. A server's handler will get it. */
void exchange_got_bytes(struct http_exchange *exchange, struct slice bytes);
void exchange_got_end(struct http_exchange *exchange);
/* Nothing more can be sent or received. If the peer's message is not complete, `cause` is why. */
void exchange_fail(struct http_exchange *exchange, const struct err *cause);
void exchange_stop_sending(struct http_exchange *exchange);
void exchange_check_room(struct http_exchange *exchange);
/* Answers a request that has no answer yet with the sentence, and fails it. The exchange may be freed. */
void exchange_refuse(struct http_exchange *exchange, const struct err *cause);
void exchange_detach(struct http_exchange *exchange);
