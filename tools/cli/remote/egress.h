#pragma once

#include "tools/cli/remote/session.h"

void egress_print_policy(const struct bothy_egress_policy *policy); /* As fields, for each part that it has. */
