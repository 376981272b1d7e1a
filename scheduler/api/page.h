/* Answers any List method with one page. A page token is the key of the last item, so items that come and go shift
 * nothing. */
#pragma once

#include "proto/call.h"
#include "scheduler/state/state.h"

/* Returns the message for an item, from message_clone, or NULL to leave it out. */
typedef void *page_item_fn(const void *value, const void *ctx);

/* From the entries whose keys start with the prefix. The response's first field takes the items. */
void page_reply(struct call *call, const void *request, const struct map *map, const char *prefix,
                page_item_fn *describe, const void *ctx);
/* The prefix of the caller's tenant in a map keyed "tenant/..."; for an operator who names none, that of every tenant.
 */
struct key page_prefix(const struct call *call);
