/* The program's end of the stream to the nodelet. Every call blocks, which is the back-pressure.
 * Start with { .fd = ... }. Owns: its buffers and the latest request. */
#pragma once

#include "proto/wire/frame.h"

struct channel {
    int fd;
    struct buf in, out;
    void *request;
};

/* 1 with a request that lasts until the next, 0 after the last, or -1. ret_request points to a pointer of that type. */
int channel_receive(struct channel *channel, const ProtobufCMessageDescriptor *type, void *ret_request,
                    struct err *err);
int channel_send(struct channel *channel, struct slice packed, struct err *err);
/* Sends the result, NULL for success, and frees what it owns. */
void channel_close(struct channel *channel, const struct err *result);
