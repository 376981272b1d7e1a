/* Scheduling and Storage, between the caller's structs and the API's. Pure. */
#pragma once

#include "bothy/v1/types.pb-c.h"
#include "tools/sdk/c/core/result.h"
#include "tools/sdk/c/include/bothy.h"

int scheduling_set(struct pool *pool, void *request, const struct bothy_scheduling *given,
                   struct err *err); /* Unless NULL. */
const struct bothy_scheduling *scheduling_describe(struct pool *pool,
                                                   const Bothy__V1__Scheduling *from); /* Takes NULL. */

extern const struct result_type storage_type;
