#pragma once

#include "tools/sdk/c/include/bothy.h"

void storage_print(const struct bothy_storage *storage); /* As fields. Accepts NULL. */
