/* CURVE keys, written as 64 hex digits. */
#pragma once

#include "common/base/err.h"

#include <stdint.h>

#define BUS_KEY_BYTES 32

struct bus_key_pair {
    char public_hex[2 * BUS_KEY_BYTES + 1], secret_hex[2 * BUS_KEY_BYTES + 1];
};

int bus_key_generate(struct bus_key_pair *ret_pair, struct err *err);
/* From a file that holds the secret key, with any white space after it. */
int bus_key_load(const char *secret_key_file, struct bus_key_pair *ret_pair, struct err *err);
int bus_key_parse(const char *hex, uint8_t ret_key[BUS_KEY_BYTES], struct err *err);
