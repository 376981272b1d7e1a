/* HTTP/2 on a connection, for both sides, through nghttp2: what its receiving and sending halves share. Private to
 * this folder. */
#pragma once

#include "common/net/connection.h"

#include <nghttp2/nghttp2.h>

struct http2 {
    struct connection *connection;
    nghttp2_session *nghttp2;
    /* An exchange stays here until its stream and its holder have both closed, so nghttp2's pointers never dangle. */
    LIST_HEAD(, http_exchange) exchanges;
    unsigned exchange_count, wide_window_count;
    bool going_away;
    struct http_exchange *heading; /* Its head has begun to arrive, which holds up the whole connection. */
};

static inline struct http2 *http2_of(const struct http_exchange *exchange) { return exchange->connection->session; }
void http2_track(struct http2 *session, struct http_exchange *exchange, int32_t stream_id);
void http2_reset(struct http_exchange *exchange, uint32_t code);

void http2_set_send_callbacks(nghttp2_session_callbacks *callbacks);
/* For struct protocol. */
void http2_send_head(struct http_exchange *exchange, const struct http_head *head, bool ends);
void http2_send_continue(struct http_exchange *exchange);
void http2_send(struct http_exchange *exchange, struct slice bytes);
void http2_finish(struct http_exchange *exchange, struct http_fields trailers);
/* Once a response is all sent and its holder has closed, tells the client to stop sending the request. */
void http2_decline_rest(struct http_exchange *exchange);
