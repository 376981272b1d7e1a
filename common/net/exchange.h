/* One HTTP request and its response, from either side and in either version. Both directions flow at once.
 *
 * Whoever holds an exchange must http_close it, exactly once; nothing else frees it, and it may outlive its connection.
 * The holder's `wake` runs from the loop, never from inside an http_* function, whenever there may be something to do:
 * the head, bytes or the end have come, there is room to send again, or the peer has gone. It should do all it can,
 * then return. What is sent during one turn of the loop leaves together at its end.
 *
 * Back-pressure: consume from one side only while the other side has room.
 * Time: an exchange may be silent for ever. A holder that wants a deadline keeps its own timer.
 * Interim responses: a server sends "100 Continue" by itself, when the holder first waits for the body of a request
 * that expects it. A client skips them.
 * Upgrades: a request with `upgrade` has no body, but does not end until it is answered. After a 101 both "bodies" are
 * the new protocol's bytes, each ended by its http_finish; any other answer ends the request. So a proxy that passes on
 * heads, bytes and ends needs no special case. HTTP/2 sends the 101 as a 200, and so has no other 2xx for them. */
#pragma once

#include "common/base/buf.h"
#include "common/loop.h"
#include "common/net/head.h"

/* An exchange has room while less than this waits to be sent. */
#define HTTP_SEND_QUEUE_BYTES 65536

struct http_exchange;

/* Frees it. A message that was finished is still delivered whole; one that was not is aborted, so that it cannot look
 * complete. A server may close before the request has ended; a client that closes before the response has ended
 * cancels it. Accepts NULL. */
void http_close(struct http_exchange *exchange);
/* Replaces the holder's callback, and schedules it once. NULL stops the waking. */
void http_watch(struct http_exchange *exchange, loop_fn *wake, void *ctx);

int http_version(const struct http_exchange *exchange); /* 10, 11 or 20. */
/* For a server: the client's IP address, or "" if it has none. Valid while the exchange is open. */
const char *http_peer_address(const struct http_exchange *exchange);

/* For a server: a pointer of the holder's that lasts as long as the connection, NULL at first. NULL once that ended. */
void **http_connection_tag(struct http_exchange *exchange);
/* For a server: the connection takes no further request, and closes after those in hand. */
void http_retire_connection(struct http_exchange *exchange);

/* ---- Receiving ---- */

/* The peer's head, valid while the exchange is open. A server always has it; a client gets NULL until it comes. */
const struct http_head *http_head(const struct http_exchange *exchange);

enum http_event {
    HTTP_WAIT,   /* Nothing yet. */
    HTTP_BYTES,  /* All the body that is here and not consumed. Valid until http_consume, or the loop goes on. */
    HTTP_DONE,   /* The body is complete and consumed. Repeats. */
    HTTP_FAILED, /* The message will never be complete, and what came of it is consumed. *err says why. Repeats. */
};
/* The reasons: MALFORMED or TOO_BIG for what the peer sent, CANCELED if it reset the stream, UNAVAILABLE if the
 * connection was lost or never made, DEADLINE_EXCEEDED if making it took too long, UNTRUSTED_CERTIFICATE. */
enum http_event http_peek(struct http_exchange *exchange, struct slice *ret_bytes, struct err *err);
/* Lets the peer send as much again. It stalls at 64 KiB unconsumed, or later: gather a longer message elsewhere. */
void http_consume(struct http_exchange *exchange, size_t len);
struct http_fields http_trailers(const struct http_exchange *exchange); /* After HTTP_DONE. */

/* ---- Sending: it always succeeds. Without room the queue grows; after the peer has gone, all is dropped. ---- */

/* A server's one response head. Copied. `date` is added if it is missing. */
void http_respond(struct http_exchange *exchange, const struct http_head *head);
/* Fields to go with that head, whatever it will be. Copies them. */
void http_add_fields(struct http_exchange *exchange, struct http_fields fields);
bool http_has_room(const struct http_exchange *exchange);
/* After the head. Dropped if the message can have no body. More than the head's `length` fails the exchange. */
void http_send(struct http_exchange *exchange, struct slice bytes);
/* Ends the message; less than the head's `length` fails the exchange instead. May be repeated. */
void http_finish(struct http_exchange *exchange, struct http_fields trailers);
/* Sending is pointless. For a server: the request is cancelled. For a client: a response may wait to be received. */
bool http_peer_closed(const struct http_exchange *exchange);

/* A whole response; then it closes the exchange. */
void http_reply(struct http_exchange *exchange, int status, struct http_fields fields, struct slice body);

/* ---- After a client's HTTP_FAILED ---- */

enum http_retry {
    HTTP_RETRY_NEVER,
    /* The connection had served before, and ended before any byte of this response: most likely the server had closed
     * it as idle, but the request may have been acted on. */
    HTTP_RETRY_IF_IDEMPOTENT,
    /* The server cannot have acted on it: it was never sent, or HTTP/2 refused it. */
    HTTP_RETRY_SAFE,
};
enum http_retry http_retry(const struct http_exchange *exchange);
