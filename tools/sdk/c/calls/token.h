/* What TokenService shares with TenantService, whose Create can answer with a key. */
#pragma once

#include "tools/sdk/c/core/result.h"

extern const struct result_type token_type;
