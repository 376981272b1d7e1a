/* Connects to a guest's target: looks its name up, judges each address, and dials that very address, directly or
 * through the operator's proxy. A peer's connection comes from the nodelet. */
#pragma once

#include "nodelet/gateway/guest.h"
#include "nodelet/gateway/question.h"

#define DIAL_ADDRESS_MS 3000 /* For one that has another after it. */
#define DIAL_LAST_MS 15000
#define DIAL_PEER_MS 65000 /* It may have to start. */

struct dialer {
    /* Once it has ended. The verdict lasts until the guest's law changes or the dialer is freed. */
    struct verdict verdict;
    struct target target; /* With the address that was tried last, if any. */
    struct port *port; /* To take, if it has succeeded. Send on it or call socket_acknowledge, to end the handshake. */

    /* Private. */
    struct guest *guest;
    struct lookup lookup, proxy_lookup;
    struct question question;
    size_t next;
    bool via_proxy, has_asked_proxy, has_tried;
    uint64_t deadline_ms;
    struct err failure;
};

/* Borrows the target's name. Call dialer_advance now, whenever `wake` runs, and at each tick. */
struct dialer *dialer_new(struct guest *guest, struct target target, loop_fn *wake, void *ctx);
void dialer_free(struct dialer *dialer);   /* Accepts NULL. */
void dialer_hush(struct dialer *dialer);   /* Once it has ended: `wake` will not run, but for its port. */
int dialer_advance(struct dialer *dialer); /* 1 when connected, 0 to wait, or -1. */
