/* The one call interface. A call is a pair of ends joined by two message queues in memory. A client holds one end; the
 * other is held by whatever answers it: a handler, or a transport that carries it to another program, where it opens
 * a second pair. So a codec, a handler and a transport all look alike, and any can be joined to any other.
 *
 * Whoever holds an end must call_close it, exactly once; nothing else frees it. The holder's `wake` runs from the
 * loop, never from inside a call_* function, whenever there may be something to do: a message or the end has come,
 * there is room to send again, or the other end has closed. It should do all it can, then return.
 *
 * Back-pressure: take a message from one side only while the other side has room. */
#pragma once

#include "common/loop.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"

typedef Bothy__Internal__V1__CallHeader CallHeader;
#define CALL_HEADER_INIT BOTHY__INTERNAL__V1__CALL_HEADER__INIT

/* An end has room while less than this waits unread at the other. */
#define CALL_QUEUE_BYTES (128 * KIB)

struct call;

/* Returns the client's end. The header is copied, and may be NULL. */
struct call *call_open(struct loop *loop, enum method_id method, const CallHeader *header, struct call **ret_server);
/* Frees this end. A server gives the result, NULL for success, which the client gets after the messages sent so far.
 * A client gives NULL; if the server is still at work, that cancels the call. Accepts a NULL call. */
void call_close(struct call *call, const struct err *err);
/* For a client: closes this end through no wish of the caller's, who may come back for what the call began. */
void call_break(struct call *client);
/* For a client that calls on behalf of a server's end, which is still open: breaks if that broke, and else closes. */
void call_close_like(struct call *client, const struct call *server);
/* For a client: closes this end once the server has closed its own, and so cancels nothing. */
void call_close_after_peer(struct call *client);
/* Replaces the holder's callback, and schedules it once. NULL stops the waking. */
void call_watch(struct call *call, loop_fn *wake, void *ctx);

struct loop *call_loop(const struct call *call);
const struct method *call_method(const struct call *call);
const CallHeader *call_header(const struct call *call);            /* Never NULL. Valid while this end is open. */
void call_set_header(struct call *call, const CallHeader *header); /* Copied. For the edge, before it forwards. */

/* Sending always succeeds: without room the queue grows, and after the other end has closed the message is dropped. */
bool call_has_room(const struct call *call);
size_t call_backlog_bytes(const struct call *call); /* Sent from this end, and unread. */
size_t call_unread_bytes(const struct call *call);  /* Sent to this end, and unread. */
void call_send(struct call *call, const void *message);
void call_send_bytes(struct call *call, struct slice packed);
void call_finish(struct call *call); /* A client has sent its last message. May be repeated. */
/* The other end has closed. For a server: the call is cancelled. For a client: sending is pointless, but messages and
 * the result may wait to be received. */
bool call_peer_closed(const struct call *call);
bool call_peer_broke(const struct call *server); /* The other end was closed by call_break. */

enum call_event {
    CALL_WAIT,    /* Nothing yet. */
    CALL_MESSAGE, /* One message, valid until this end receives another or is closed. */
    CALL_DONE,    /* No more messages: the client has finished, or the server has succeeded. Repeats. */
    CALL_FAILED,  /* *err says why: the server's error, a cancellation, or a message that does not unpack. Repeats. */
};
/* ret_message points to a pointer to the method's request type (for a server) or response type (for a client). */
enum call_event call_receive(struct call *call, void *ret_message, struct err *err);
enum call_event call_receive_bytes(struct call *call, struct slice *ret_packed, struct err *err);
/* Like call_receive, but leaves the message in the queue. */
enum call_event call_peek(struct call *call, void *ret_message, struct err *err);

/* For a server's end: `ended` runs as that is closed, by whoever holds it then. */
typedef void call_end_fn(const struct method *method, const CallHeader *header, const struct err *err,
                         uint64_t duration_us);
void call_observe(struct call *server, call_end_fn *ended);

/* Hands over a descriptor; attach it before the message that it goes with. Only a link's answers carry one. */
void call_attach_fd(struct call *call, int fd);
int call_take_fd(struct call *call); /* -1 if there is none. */

/* ---- For the common cases ---- */

void call_reply(struct call *server, const void *response); /* Sends it and closes with success. */
void call_refuse(struct call *server, enum err_reason reason, const char *fmt, ...)
    __attribute__((format(printf, 3, 4)));

/* A handler now holds the call. `request` is the first message: see CALL_MESSAGE for how long it lasts. */
typedef void call_handler_fn(void *ctx, struct call *call, const void *request);
/* Takes the server's end, waits for the first message, and runs the handler. */
void call_await_request(struct call *server, call_handler_fn *handler, void *ctx);
/* The same with the method's handler from a table. */
void call_dispatch(struct call *server, call_handler_fn *const handlers[METHOD_COUNT], void *ctx);

/* Exactly one of `response` and `err` is NULL. Both last until the callback returns, or closes the call. */
typedef void call_answer_fn(void *ctx, const void *response, const struct err *err);
/* Sends the only request, and runs `answer` once. The client still holds its end: close it in `answer`, or before. */
void call_ask(struct call *client, const void *request, call_answer_fn *answer, void *ctx);
