/* The nodelet's end of one connection, as frames. No call blocks but peer_await and peer_drain, which are for children.
 * Owns: the socket and both buffers. */
#pragma once

#include "nodelet/init/poller.h"
#include "proto/wire/frame.h"

struct peer {
    struct port port;
    struct buf in, out; /* Append frames to `out`, then flush. */
    bool finished;      /* Its FINISH has been taken. */
    bool gone;          /* It has closed the connection, or the frames have lost their meaning. */
};

void peer_receive(struct peer *peer); /* One read. */
void peer_flush(struct peer *peer);   /* As much as the socket takes. */
void peer_close(struct peer *peer);
/* It went away without a word, as a program does that dies. One that cancels closes only its own direction. */
bool peer_broke(const struct peer *peer);
bool peer_has_frame(const struct peer *peer); /* So peer_take would not return 0. */

/* Takes one frame, which must be a FINISH or of the given type: 1, 0 if none has arrived, or -1.
 * *ret_message is for message_free. It is NULL for a FINISH, or if `descriptor` is NULL. */
int peer_take(struct peer *peer, enum frame_type type, const ProtobufCMessageDescriptor *descriptor, void *ret_message,
              struct err *err);

/* Waits for the next MESSAGE: 1, 0 at the FINISH, or -1. */
int peer_await(struct peer *peer, const ProtobufCMessageDescriptor *descriptor, void *ret_message, struct err *err);
int peer_drain(struct peer *peer, struct err *err); /* Waits until `out` has been sent. */
