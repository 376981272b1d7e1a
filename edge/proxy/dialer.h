/* Dialer: gets a socket that leads to a port of a workspace. A node on this machine hands over the app's own. One on
 * another relays the bytes in a PortService/Forward call, and the socket is then one of a pair, whose other is pumped.
 */
#pragma once

#include "edge/directory/nodes.h"

/* How long what was written to a relayed socket may take to leave after its release. */
#define DIALER_LINGER_MS 5000

struct dialer;
struct dialer *dialer_new(struct loop *loop, struct nodes *nodes);
void dialer_free(struct dialer *dialer); /* After every dialing's release. */

/* Runs once, from the loop: with a socket, which it takes, or with -1 and the reason. */
typedef void dialed_fn(void *ctx, int fd, const struct err *err);

struct dialing;
struct dialing *dialing_start(struct dialer *dialer, const WorkspaceListing *workspace, uint16_t port, dialed_fn *done,
                              void *ctx, struct err *err);
/* The relay broke, which the socket can only show as a proper end. */
bool dialing_was_cut(const struct dialing *dialing);
void dialing_release(struct dialing *dialing); /* Once the socket is closed, or before `done`, which cancels it. */
