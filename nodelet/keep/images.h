/* Images to and from the store. Both block, on a courier's thread, whatever that courier's own subject is. */
#pragma once

#include "nodelet/keep/courier.h"

#define IMAGE_LAYER_BYTES_MAX (64 * GIB)

int image_store(struct courier *courier, const char *digest, struct err *err);
/* Nothing happens if the node has it. */
int image_fetch(struct courier *courier, const char *digest, struct err *err);
