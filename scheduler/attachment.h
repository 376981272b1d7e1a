/* Each node's stream of reports and orders: PlacementService/Attach. */
#pragma once

#include "scheduler/scheduler.h"

void attachment_accept(struct scheduler *scheduler, struct call *call, const char *node_name);
void attachment_send_order(struct scheduler *scheduler, struct workspace *workspace); /* If one is due. */
void attachments_free(struct scheduler *scheduler);
void attachment_send_volume_orders(struct scheduler *scheduler); /* All that are due, to every node. */
/* Asks the workspace's node, which must be ready, how it stands. Returns the number that its answer will bear. */
uint64_t attachment_enquire(struct scheduler *scheduler, const struct workspace *workspace);
