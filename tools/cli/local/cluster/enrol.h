/* What `up` does through the API, as any client could. */
#pragma once

#include "tools/cli/local/cluster/cluster.h"

/* Waits until every node is ready, then sees that tenant `default` exists and that TENANT_TOKEN_FILE works,
 * unless the operator has shut that tenant out. */
int enrol(const struct cluster_settings *settings, struct err *err);
