/* Whose turn it is to have a bothy-tree, within a bound for the node and one for each tenant. A free place goes to the
 * tenant that has fewest, and to its earliest call.
 * No I/O. Borrows: each turn, from joining to leaving. A zeroed struct turns is empty and ready. */
#pragma once

#include "common/loop.h"

#define TURNS_RUNNING_MAX 16
#define TURNS_RUNNING_PER_TENANT_MAX 4
/* Running and waiting together. */
#define TURNS_MAX 256
#define TURNS_PER_TENANT_MAX 32
#define TURNS_RETRY_MS 1000

struct turn {
    const char *tenant;
    /* Runs when `running` becomes true, perhaps inside turns_join. It must not call back in. */
    loop_fn *begun;
    void *ctx;
    bool running;
    struct turn *next;
};

struct turns {
    struct turn *first;
};

int turns_join(struct turns *turns, struct turn *turn, struct err *err);
void turns_leave(struct turns *turns, struct turn *turn); /* Harmless for one that has not joined. */
