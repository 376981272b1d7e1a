#pragma once

#include "tools/sdk/c/core/result.h"

extern const struct result_type invoice_line_type; /* A quote has such lines too. */
