/* Images to and from the store. Both block, on a courier's thread, whatever that courier's own subject is. */
#pragma once

#include "nodelet/keep/courier.h"
#include "proto/wire/name.h"

#define IMAGE_LAYER_BYTES_MAX (64 * GIB)

/* The project is that in which to look for it, and may be empty for one of the cluster's. */
struct image_name {
    char digest[80], tenant[NAME_CHARS_MAX + 1], project[NAME_CHARS_MAX + 1];
};

int image_store(struct courier *courier, const struct image_name *name, struct err *err);
/* Nothing happens if the node has it. */
int image_fetch(struct courier *courier, const struct image_name *name, struct err *err);
