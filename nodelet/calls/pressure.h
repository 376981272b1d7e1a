/* What the kernel says about a container and its limits. It takes several system calls, so paths that succeed go
 * without where they can. */
#pragma once

#include "nodelet/ending/blame.h"
#include "nodelet/workspace/hold.h"

Pressure pressure_read(const struct hold *hold); /* In any state. */
