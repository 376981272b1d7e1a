/* Decoder: turns a request's body, in whatever pieces it comes, into the messages of a call. No I/O. */
#pragma once

#include "edge/api/codec.h"
#include "proto/call.h"

/* Embed it: { .format = format, .call = client }. Both are borrowed. */
struct decoder {
    const struct format *format;
    struct call *call;
    void (*sent)(void *ctx, struct slice packed); /* Hears of each message. May be NULL. */
    void *ctx;
    struct buf pending; /* What is not yet a message. Free it at the end. */
    bool started;       /* A message has been sent. */
};

/* Refuses a body whose declared length is too much, before any of it is asked for. Accepts HTTP_LENGTH_UNKNOWN. */
int decoder_expect(const struct decoder *decoder, int64_t length, struct err *err);
/* Sends the messages that are now whole. The request of a method that takes only one waits for decoder_finish, so that
 * nothing is done for a body that turns out to be wrong. */
int decoder_feed(struct decoder *decoder, struct slice bytes, struct err *err);
/* The body has ended. On success so has the call's sending. */
int decoder_finish(struct decoder *decoder, struct err *err);
