/* Each node's stream of reports and orders: PlacementService/Attach. */
#pragma once

#include "scheduler/scheduler.h"

void attachment_accept(struct scheduler *scheduler, struct call *call, const char *node_name);
void attachment_send_order(struct scheduler *scheduler, struct workspace *workspace); /* If one is due. */
void attachments_free(struct scheduler *scheduler);
