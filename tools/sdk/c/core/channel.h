/* A channel carries calls to a cluster as gRPC, one at a time, over a kept HTTP/2 connection.
 * Owns: the connection and its TLS settings. Borrows: the loop, which may rest between calls. */
#pragma once

#include "proto/call.h"
#include "tools/sdk/c/core/settings.h"

struct channel;

struct channel *channel_new(struct loop *loop, const struct url *url, const char *ca_file, struct err *err);
void channel_free(struct channel *channel); /* Accepts NULL. */

/* Takes the server's end of a call, and has the cluster answer it. Connects first if it must. */
void channel_carry(struct channel *channel, struct call *server, const char *token);
/* Drops the call, if it is still going on, and tells the cluster so without the loop's help. */
void channel_hang_up(struct channel *channel);
/* Drops the connection too, so that the next call does not trust one that has gone silent. */
void channel_disconnect(struct channel *channel);
/* The last call's failure exactly as the cluster gave it, or NULL if it gave none. */
const struct bothy_error *channel_refusal(const struct channel *channel);
