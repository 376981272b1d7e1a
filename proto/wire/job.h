/* What the scheduler and its workers agree on. */
#pragma once

#include "common/base/mem.h"

#define BUILD_STEPS_MAX 128
/* Of a longer one the start and the last quarter are kept. It is one part of a blob. */
#define STEP_LOG_BYTES_MAX (4 * MIB)
