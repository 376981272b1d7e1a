/* The one thing in this folder that asks the kernel. */
#pragma once

#include "proto/egress/law.h"

int rules_add_own_addresses(struct rules *rules, struct err *err); /* One for each address of this machine. */
