/* The connections that an intercepted one has to its server. Each carries one request at a time, and all but the first
 * count against the guest's limit. */
#pragma once

#include "common/net/client.h"
#include "nodelet/gateway/dialer.h"

/* Fill in the first two, and LIST_INIT the third. */
struct upstreams {
    struct guest *guest;
    struct target target;
    LIST_HEAD(, upstream) all;
    uint64_t sent_bytes, received_bytes;
    struct address last_address;
    bool has_address;
};

struct upstream {
    struct http_client *client; /* NULL until it is connected. */
    struct dialer *dialer;      /* Has the verdict if connecting failed. */
    bool is_reused;

    /* Private. */
    LIST_ENTRY(upstream) link;
    struct upstreams *set;
    int version;
    bool is_busy;
    struct http_traffic counted;
};

/* An idle one, or a new one whose progress `wake` hears of. NULL with the verdict if there is no room. */
struct upstream *upstream_take(struct upstreams *set, int version, loop_fn *wake, void *ctx,
                               struct verdict *ret_verdict);
int upstream_connect(struct upstream *upstream);  /* As dialer_advance. */
void upstream_release(struct upstream *upstream); /* After its exchange is closed. Accepts NULL. */

void upstreams_count(struct upstreams *set); /* Brings the set's and the guest's bytes up to date. */
struct verdict upstreams_judge(const struct upstreams *set);
void upstreams_free(struct upstreams *set);
