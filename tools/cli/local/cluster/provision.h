/* Everything that a cluster's programs expect to find on disk: directories, keys, certificates and configs. */
#pragma once

#include "tools/cli/local/cluster/cluster.h"

/* Makes what is missing in the current directory and keeps the rest, so it can be repeated after any interruption. */
int provision(const struct cluster_settings *settings, struct err *err);
