/* One disk counts: that of the newest generation, on the node that it was given to.
 * This has a file to itself so that the fault test and the simulation can link another, and show that they notice. */
#pragma once

#include "scheduler/state/custody.h"

bool fence_admits(const struct subject *subject, const struct node *node, uint64_t generation);
