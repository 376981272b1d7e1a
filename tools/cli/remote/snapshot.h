#pragma once

#include <bothy.h>

void print_file_change(const struct bothy_file_change *change, const char *note); /* `note` may be NULL. */
