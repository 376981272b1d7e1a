/* Looks names up, through c-ares, and keeps each answer for as long as it says, within RESOLVER_KEEP_S_MAX. */
#pragma once

#include "common/base/err.h"
#include "common/loop.h"

#include "proto/egress/address.h"
#include <sys/queue.h>

#define RESOLVER_ADDRESSES_MAX 8
#define RESOLVER_KEEP_S_MAX 60

struct addresses {
    struct address items[RESOLVER_ADDRESSES_MAX]; /* Those of IPv4 first. */
    size_t count;
    const char *problem; /* If there are none: a static sentence. */
};

/* Embed it, with its task filled in. That runs when `done` has become true, unless it did so at once. */
struct lookup {
    struct task task;
    bool waiting, done;
    struct addresses found;
    LIST_ENTRY(lookup) link;
};

struct resolver;
/* `servers` is "IP[:PORT],...", or "" for those of /etc/resolv.conf. */
struct resolver *resolver_new(struct loop *loop, const char *servers, struct err *err);
void resolver_free(struct resolver *resolver); /* After its lookups are cancelled. Accepts NULL. */

/* Starts it, unless it has been. Returns `done`. */
bool resolver_find(struct resolver *resolver, const char *name, struct lookup *lookup);
void lookup_cancel(struct lookup *lookup); /* In any state. */
