/* Egress policies and denials, as other calls' requests and results hold them. */
#pragma once

#include "bothy/v1/types.pb-c.h"
#include "tools/sdk/c/core/client.h"

/* Sets that field of the request, unless the policy is NULL. */
int egress_set(struct pool *pool, void *request, const char *field, const struct bothy_egress_policy *policy,
               struct err *err);
const struct bothy_egress_policy *egress_describe(struct pool *pool,
                                                  const Bothy__V1__EgressPolicy *policy); /* Or NULL. */
/* Those of any message that has `denials`. */
const struct bothy_denial *const *denials_describe(struct pool *pool, const void *message);
