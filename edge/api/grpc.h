/* The gRPC codec's text forms. The codec itself is in codec.h. */
#pragma once

#include "common/base/buf.h"

/* Appends the text as the value of a grpc-message field. */
void grpc_encode_message(const char *text, struct buf *out);
