/* One unbroken conversation between a bus client and a server, and the calls in it. It knows nothing of ZeroMQ. */
#pragma once

#include "proto/call.h"

typedef Bothy__Internal__V1__BusFrame BusFrame;

#define SESSION_TICK_MS 500

struct session_events {
    bool (*transmit)(void *ctx, struct slice frame); /* False breaks the session. */
    /* For a server: the peer has opened a call, whose server end the callee now holds. NULL for a client. */
    void (*opened)(void *ctx, struct call *call);
    void (*broken)(void *ctx, const char *cause); /* From the loop. Free the session. */
};

struct session;
struct session *session_new(struct loop *loop, uint64_t id, uint32_t epoch, const struct session_events *events,
                            void *ctx);
void session_free(struct session *session, const struct err *why); /* Fails or cancels its calls. Accepts NULL. */
uint64_t session_id(const struct session *session);

void session_receive(struct session *session, const BusFrame *frame);
void session_heartbeat(struct session *session);
/* Call it every SESSION_TICK_MS. Silence is counted in ticks, so that our own stall is not blamed on the peer. */
void session_tick(struct session *session);
bool session_is_silent(const struct session *session); /* That is why it broke. */
/* For a client: takes the server's end of a call, and has the peer answer it. */
void session_carry(struct session *session, struct call *server);
