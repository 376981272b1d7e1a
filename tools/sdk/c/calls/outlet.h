/* Where a streaming command's stdout or stderr goes: a descriptor, a callback, or the result. */
#pragma once

#include "tools/sdk/c/core/client.h"

struct outlet {
    struct bothy *client;
    unsigned stream;
    int fd; /* Or -1. */
    bothy_write_fn *write;
    bothy_dropped_fn *on_dropped;
    void *context;
    uint64_t offset_bytes; /* Of the next byte, in all that the command has written. */
    struct buf captured;
    uint64_t dropped_bytes;
};

struct outlet outlet_make(struct bothy *client, const struct bothy_streams *streams, unsigned stream);
/* Takes the response's event, if that is of this outlet's stream: plain bytes, or an OutputPart. 1 if so, 0, or -1. */
int outlet_take(struct outlet *outlet, const void *response, struct err *err);
void outlet_free(struct outlet *outlet);
