/* For this folder only. */
#pragma once

#include "common/crypto.h"
#include "edge/errand/errand.h"

struct errands {
    struct loop *loop;
    const struct forward_targets *targets;
    LIST_HEAD(, errand) all;
};

struct errand {
    LIST_ENTRY(errand) link;
    struct errands *errands;
    struct errand_terms terms;
    struct forward_caller caller; /* It owns the strings. */
    struct fiber *fiber;
    struct task resume;
    struct pass *pass; /* NULL once it is cut, and then `why` says why. */
    struct err why;
    size_t held_bytes;
    unsigned call_count;
    struct timer *deadline;

    struct http_exchange *exchange; /* NULL once it is answered. */
    size_t lent_bytes;              /* Of its body, by errand_read. */
    bool has_begun;
    struct timer *keep_alive;
    struct buf filler;

    struct call *server;
    const void *request;
};

void errand_wake(void *errand);
void errand_cut(void *errand, const struct err *err);
int errand_check(struct errand *errand, struct err *err);        /* Fails once it is cut. */
int errand_await(struct errand *errand, struct err *err);        /* Anything at all. */
int errand_await_client(struct errand *errand, struct err *err); /* The same, for a bounded time. */
void drop_timer(struct timer **timer);
