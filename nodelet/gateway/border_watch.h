/* Keeps the borders current: the operator's settings, this machine's addresses as they come and go, and the cluster's.
 */
#pragma once

#include "bothy/internal/v1/charter.pb-c.h"
#include "common/base/err.h"
#include "common/base/map.h"
#include "common/loop.h"
#include "proto/egress/law.h"

struct border_watch;
/* Borrows the borders, which it fills and empties, and the two sets of rules. `changed` runs after each change. */
struct border_watch *border_watch_new(struct loop *loop, struct borders *borders, const struct map *open,
                                      const struct map *closed, loop_fn *changed, void *ctx, struct err *err);
void border_watch_free(struct border_watch *watch); /* Accepts NULL. */
void border_watch_set_cluster(struct border_watch *watch, const Bothy__Internal__V1__Cluster *cluster);
