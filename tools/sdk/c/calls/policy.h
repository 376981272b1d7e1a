/* A workspace's idle policy and retention, from the caller's structs to the API's and back. Pure. */
#pragma once

#include "tools/sdk/c/core/client.h"

int policy_limit_time(struct pool *pool, void *request, const struct bothy_time_limit *limit,
                      struct err *err); /* Or NULL. */
/* Sets the request's `idle`, `time_limit` and `retention`, where the container has them. */
int policy_set(struct pool *pool, void *request, const struct bothy_container *container, struct err *err);
/* Each takes NULL, and never returns it. */
const struct bothy_idle_policy *policy_describe_idle(struct pool *pool, const Bothy__V1__IdlePolicy *idle);
const struct bothy_retention *policy_describe_retention(struct pool *pool, const Bothy__V1__Retention *retention);
extern const struct result_type activity_type;
