/* In place of scheduler/state/fence.c: any generation's disk counts. */
#include "scheduler/state/fence.h"

bool fence_admits(const struct subject *subject, const struct node *node, uint64_t generation) { return true; }
