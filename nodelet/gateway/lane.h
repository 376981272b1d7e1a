/* One direction of a connection: moves bytes from one socket to the other. Small messages are copied; a bulk transfer
 * is spliced through a pipe, and never enters our memory. */
#pragma once

#include "nodelet/gateway/judge/bucket.h"
#include "nodelet/gateway/judge/inspect.h"
#include "nodelet/gateway/port.h"

/* A lane has a pipe only while bytes wait in it. Past so many, lanes copy. */
#define PIPES_MAX 64

struct pipe {
    int read_fd, write_fd;
};

/* A zeroed one is empty and ready. */
struct pipes {
    struct pipe idle[PIPES_MAX];
    size_t idle_count, count;
};
void pipes_free(struct pipes *pipes);

/* Set the first five in a zeroed one. All are borrowed. */
struct lane {
    struct port *from, *to;
    struct pipes *pipes;
    struct bucket *bucket;
    struct inspector *inspector; /* May be NULL. */
    uint64_t moved_bytes;

    /* Private. */
    struct buf copied;
    struct pipe pipe;
    size_t piped_bytes;
    bool is_bulk, has_read_all, cannot_write;
};

enum lane_state {
    LANE_WAITING,   /* For one of its ports. */
    LANE_THROTTLED, /* For its bucket. */
    LANE_ENDED,     /* All is delivered, or `to` takes no more. Repeats. */
    LANE_BROKEN,    /* `from` was reset. */
    LANE_REFUSED,   /* By its inspector. */
};
enum lane_state lane_move(struct lane *lane);
void lane_free(struct lane *lane);
