/* A sandbox's metadata as its workspace's labels. Pure.
 * A pair that can be a label is one, so usage can be grouped by it. The rest are JSON, in labels of our own. */
#pragma once

#include "proto/wire/message.h"

#include <jansson.h>

#define SANDBOX_LABEL "e2b"

json_t *metadata_to_labels(json_t *metadata, struct err *err); /* Leaves room for that label. Accepts NULL. */
json_t *metadata_of_labels(struct message_pair *const *labels, size_t count);
