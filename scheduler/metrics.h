/* What a leader tells Prometheus. */
#pragma once

#include "scheduler/saving/history.h"

void metrics_of_scheduler(void *scheduler, struct buf *out);
void metrics_count_step(const Transaction *step);
