/* Each node's stream of reports and orders: PlacementService/Attach. */
#pragma once

#include "scheduler/scheduler.h"

void attachment_accept(struct scheduler *scheduler, struct call *call, const char *node_name);
void attachment_send_order(struct scheduler *scheduler, struct workspace *workspace); /* If one is due. */
void attachments_free(struct scheduler *scheduler);
void attachment_send_volume_orders(struct scheduler *scheduler); /* All that are due, to every node. */
/* Asks the workspace's node, which must be ready, how it stands. Returns the number that its answer will bear. */
uint64_t attachment_enquire(struct scheduler *scheduler, const struct workspace *workspace);

typedef Bothy__Internal__V1__PlacementServiceAttachResponse Order;
#define ORDER_INIT BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_RESPONSE__INIT
#define ORDER(name) BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_RESPONSE__ORDER_##name
void attachment_send(struct scheduler *scheduler, const char *node_name, const Order *order); /* It is attached. */
