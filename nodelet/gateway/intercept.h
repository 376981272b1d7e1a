/* A connection to a host that gets a secret or the identity. The gateway ends its TLS, stamps each request, and sends
 * that on over TLS of its own, to a server whose certificate it has verified. Bodies stream through unchanged. */
#pragma once

#include "nodelet/gateway/guest.h"

struct intercept_events {
    loop_fn *ended; /* From the loop. Call intercept_end. */
    loop_fn *throttled;
    void *ctx;
};

struct intercept;
/* Takes the socket, whose ClientHello is unread. Borrows the target's name. */
struct intercept *intercept_new(struct guest *guest, struct target target, int fd, struct intercept_events events);
/* Logs the passing, with its own bytes and secrets, and frees it. */
void intercept_end(struct intercept *intercept, struct passing *passing);

void intercept_advance(struct intercept *intercept);               /* At each tick, and after a throttling. */
struct verdict intercept_judge(const struct intercept *intercept); /* Its name, and each address that it uses. */
