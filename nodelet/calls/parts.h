/* Sends init its requests in small messages. A message costs init twice its size, out of the workspace's memory. */
#pragma once

#include "nodelet/calls/messages.h"

#define PART_BYTES_MAX (256 * KIB)

void parts_send_stdin(struct call *init, ProtobufCBinaryData input);
void parts_send_files(struct call *init, const UploadRequest *request); /* Its files alone. */
/* A message after the first, of Exec or Upload. */
int parts_pass(struct call *init, struct slice packed, struct err *err);
