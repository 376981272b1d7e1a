/* Traffic: tells each nodelet how many bytes passed to and from its workspaces' apps, which only the edge sees.
 * Counts are kept until the nodelet acknowledges them. */
#pragma once

#include "edge/directory/nodes.h"

struct traffic;
struct traffic *traffic_new(struct loop *loop, struct nodes *nodes);
void traffic_free(struct traffic *traffic); /* Turns the loop briefly, to deliver what is left. */

void traffic_add(struct traffic *traffic, const char *node, const char *workspace_id, uint64_t ingress_bytes,
                 uint64_t egress_bytes);
/* Sends the counts to each node that has no report out. Returns whether any are still unacknowledged. */
bool traffic_report(struct traffic *traffic);
