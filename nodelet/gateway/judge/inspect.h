/* Reads what a client sends, to find the hosts that it asks for: a TLS server name, or the Host of every HTTP request.
 *
 * It holds nothing back, so a protocol that only begins like one of these never stalls. A server can act on neither a
 * ClientHello nor a head until it has all of it, and the piece that would complete a bad one is not passed on. */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"
#include "proto/egress/rule.h"

#define HELLO_BYTES_MAX (32 * KIB)

enum speech {
    SPEECH_UNKNOWN,
    SPEECH_TLS,   /* Its ClientHello is not complete. */
    SPEECH_HELLO, /* It is, and nothing more is read. */
    SPEECH_HTTP,
    SPEECH_HTTP2,
    SPEECH_OTHER, /* Nothing more is read. */
};

/* `name` is in lower case, without a port or brackets. It is printable, but need not be a valid host. */
typedef bool claim_fn(void *ctx, const char *name);

/* Set `accepts` and `ctx` in a zeroed one. */
struct inspector {
    claim_fn *accepts;
    void *ctx;
    enum speech speech;

    /* Private. */
    struct buf hello;
    struct request_reader *http;
    struct frame_reader *frames;
};

/* False if those bytes must not be passed on: a claim was not accepted, or they are TLS or HTTP that cannot be read. */
bool inspect(struct inspector *inspector, struct slice bytes);
static inline bool inspector_is_done(const struct inspector *inspector) {
    return inspector->speech == SPEECH_HELLO || inspector->speech == SPEECH_OTHER;
}
void inspector_free(struct inspector *inspector); /* Fits scoped(). */

struct host_text {
    char text[HOST_CHARS_MAX + 1];
};
struct host_text host_of_authority(struct slice authority); /* As claim_fn has it. */
