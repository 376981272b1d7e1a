/* Sends init its requests in small messages. A message costs init twice its size, out of the workspace's memory. */
#pragma once

#include "nodelet/calls/messages.h"

#define PART_BYTES_MAX (256 * KIB)

/* Any request. Those of a stream are cut where they carry `stdin`, `content` or `files`. */
void parts_send(struct call *init, const void *request);
/* The same for a stream's message after the first. */
int parts_pass(struct call *init, struct slice packed, struct err *err);
