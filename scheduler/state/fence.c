#include "scheduler/state/fence.h"

bool fence_admits(const struct subject *subject, const struct node *node, uint64_t generation) {
    return node == subject->node && generation == subject->generation;
}
