/* Sockets that are watched edge-triggered. The loop's own watches cost a system call for each change of interest; a
 * port costs one for its whole life, which is most of the difference in connections a second. */
#pragma once

#include "common/base/err.h"
#include "common/loop.h"

struct ports;
/* `first` runs before any batch of events that has one for an entrance. It may free ports. */
struct ports *ports_new(struct loop *loop, loop_fn *first, void *ctx, struct err *err);
void ports_free(struct ports *ports); /* After its ports. Accepts NULL. */

/* The holder clears `readable` or `writable` when it has met the end of that, and is woken when either returns. */
struct port {
    int fd;
    bool readable, writable;
    bool hung_up, failed;
    bool is_entrance;
    bool is_shared; /* Another process may still have the socket, so closing it would not end the watching. */
    loop_fn *wake;
    void *ctx;
    struct ports *ports;
};

/* Takes the socket, even if it fails, which it does with errno set. */
struct port *port_new(struct ports *ports, int fd, loop_fn *wake, void *ctx);
void port_free(struct port *port);       /* Closes the socket. Accepts NULL. */
int port_release(struct port *port);     /* Frees it, and gives the socket back. */
void port_wake_again(struct port *port); /* If it is ready, once the others have had their turn. */
