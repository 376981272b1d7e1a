/* What nodes are to be told besides their workspaces' orders. Each is said once for each attachment, and only once the
 * change that calls for it is durable. */
#pragma once

#include "scheduler/state/state.h"

typedef Bothy__Internal__V1__PlacementServiceAttachResponse Order;
#define ORDER_INIT BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_RESPONSE__INIT
#define ORDER(name) BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_RESPONSE__ORDER_##name

/* The order is borrowed, and it must not change the state. */
typedef void errand_fn(void *ctx, const struct node *node, const Order *order);

/* Dismissals, volumes to keep, and the steps of a key's rotation. */
void errands_take(const struct state *state, errand_fn *send, void *ctx);
/* Images to store and to fetch. It costs more, so it is for each tick. */
void errands_take_images(const struct state *state, errand_fn *send, void *ctx);

bool errands_asked_for_image(const struct node *node, const char *digest);
void errands_forget(struct node *node, const char *id); /* It is done with that workspace or volume. */
