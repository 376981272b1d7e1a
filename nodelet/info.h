/* What a node tells the scheduler about itself. */
#pragma once

#include "nodelet/attach.h"

/* Appends an AttachRequest that has only `info`. */
void info_pack(const struct attach_options *options, const char *refusal, struct buf *out);
