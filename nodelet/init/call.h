/* The calls that init is answering, one on each connection, and what a method's handler sees of one.
 * Handlers run in init's loop and never block. They are listed in handlers.c. */
#pragma once

#include "nodelet/ending/blame.h"
#include "nodelet/init/peer.h"

#include <sys/queue.h>

struct init;

struct call {
    struct peer peer;
    const struct method *method;
    const Bothy__Internal__V1__CallHeader *header;
    const void *request; /* The first message. It lasts as long as the call. */
    void *state;         /* The handler's `state_bytes`, zeroed at first. */
    bool behind;         /* Set by `step` if it has more to send at once. */

    /* Private. */
    LIST_ENTRY(call) link;
    const struct handler *handler;
    Bothy__Internal__V1__CallOpen *open;
    bool closed;
};

/* Returns 1 when the call has succeeded, 0 if it goes on, or -1. */
typedef int handler_fn(struct init *init, struct call *call, struct err *err);

/* Any member may be left out, but for one of `hand_over` and `begin`. */
struct handler {
    /* For a method that a child answers: gives it the connection, whose OPEN has been taken. */
    int (*hand_over)(struct peer *peer, enum method_id method, const Bothy__Internal__V1__CallHeader *header,
                     struct err *err);

    size_t state_bytes;
    handler_fn *begin; /* With the first message. */
    /* With each later message, and with NULL when the client has sent its last. */
    int (*receive)(struct init *init, struct call *call, const void *message, struct err *err);
    bool (*has_room)(const struct call *call); /* While it says no, `receive` gets nothing. */
    /* After `begin`, and then in every turn of the loop in which all earlier answers have left. */
    handler_fn *step;
    void (*watch)(struct call *call, struct poller *poller); /* What else should bring such a turn. */
    /* Once after `begin`, however the call ends. See peer_broke. */
    void (*end)(struct init *init, struct call *call);
};

const struct handler *handler_of(enum method_id method); /* NULL if init does not answer it. */

void call_send(struct call *call, const void *response);
int call_reply(struct call *call, const void *response); /* Sends it, and returns 1. */
static inline const Pressure *call_pressure(const struct call *call) { return call->header->pressure; } /* Or NULL. */

LIST_HEAD(calls, call);

void call_accept(struct calls *calls, int fd); /* Takes the socket, which does not block. */
void calls_watch(struct calls *calls, struct poller *poller);
void calls_step(struct init *init);
bool calls_have_unsent(const struct calls *calls);
