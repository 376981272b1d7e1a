/* What a client sends to a streaming command: its stdin, signals, and its terminal's size. It serves both Exec methods
 * and Attach, and outlasts the calls that it is sent on. Borrows: the client, and `data`. */
#pragma once

#include "tools/sdk/c/calls/descriptor.h"
#include "tools/sdk/c/calls/rewind.h"

struct feed {
    /* These are set at first; the rest start zeroed. */
    struct bothy *client;
    struct slice data; /* Comes before the source's bytes. */
    struct source source;
    bool close_at_end; /* The end of those two is the end of the command's stdin. */
    bool resumable;
    char detach_key;

    struct rewind sent;
    uint64_t offset;     /* Of the next byte to send. */
    uint64_t base_bytes; /* What the command had been given by others before. */
    bool closed;         /* The command's stdin is. */
    bool detaching;      /* The detach key has been read. */
    uint32_t columns, rows;
    bool size_due;
};

/* Sends what there is and fits, on the client's call. */
int feed_send(struct feed *feed, struct err *err);
/* Goes on, on a new call, from what the command has been given. `first`: it has had nothing from this feed. */
int feed_resume(struct feed *feed, const Bothy__V1__Process *process, bool first, struct err *err);
void feed_free(struct feed *feed);
