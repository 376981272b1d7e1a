/* What a node may send records about. A workspace's or a sandbox's life needs the scheduler's seal on its placement.
 * A volume's life and the egress log need only that the node has once shown a seal of that tenant's. No I/O. */
#pragma once

#include "billing/commit.h"
#include "bothy/internal/v1/record.pb-c.h"
#include "common/base/map.h"

/* In the node's hash, for each tenant that it has shown a seal of. */
#define FIELD_TENANT "tenant:"

struct warrant {
    const char *node, *hash_key;
    struct map tenants;
};

/* ERR_PERMISSION_DENIED if the node may not send that. It adds to the commit what is to be remembered. */
int warrant_check(struct warrant *warrant, struct slice seal_key, const Bothy__Internal__V1__Record *record,
                  struct commit *commit, struct err *err);
