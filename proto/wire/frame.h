/* Frames: how calls travel on a byte stream (edge to nodelet, nodelet to init), one call at a time.
 * A frame is a type byte, a 32-bit big-endian length and that many bytes.
 *   client: OPEN (a CallOpen), any MESSAGEs, FINISH (empty).
 *   server: any MESSAGEs, CLOSE (a CallResult), which may come before the client's FINISH.
 * After both FINISH and CLOSE the connection may carry another call, or either side may close it. A client that
 * closes the connection before that has broken the call; to cancel, it closes only its own direction, and waits for the
 * server to close. An init outlives upgrades of its nodelet, so a nodelet must speak every version. */
#pragma once

#include "proto/wire/message.h"
#include "proto/wire/method.h"

#define TRANSPORT_VERSION 1
#define FRAME_HEAD_BYTES 5

enum frame_type { FRAME_OPEN = 1, FRAME_MESSAGE = 2, FRAME_FINISH = 3, FRAME_CLOSE = 4 };

struct frame {
    enum frame_type type;
    struct slice body; /* The whole frame is FRAME_HEAD_BYTES longer. */
};

/* 1 with the frame at the front of `in`, 0 if more bytes are needed, or -1. The length is checked from the head. */
int frame_parse(struct slice in, size_t body_bytes_max, struct frame *ret_frame, struct err *err);
void frame_append(struct buf *out, enum frame_type type, struct slice body);
void frame_append_message(struct buf *out, enum frame_type type, const void *message);
void frame_append_close(struct buf *out, const struct err *err); /* err is NULL for success. */

/* Borrows both. */
Bothy__Internal__V1__CallOpen call_open_describe(const char *path, const Bothy__Internal__V1__CallHeader *header);
/* Checks the version, the header's presence, and that the method exists. */
const struct method *call_open_method(const Bothy__Internal__V1__CallOpen *open, struct err *err);
