/* A pipeline's provenance, as an in-toto Statement with SLSA's predicate. docs/builds.md describes it. Pure. */
#pragma once

#include "scheduler/state/build.h"

void provenance_write(const StoredBuild *stored, const char *api_url, struct buf *out);
