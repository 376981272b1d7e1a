/* Reads how a gRPC call ended from the fields of its response. Pure. */
#pragma once

#include "common/base/err.h"
#include "common/net/head.h"

#include <bothy.h>

/* 0 for success. Otherwise -1 with *err filled, and *ret_exact too: it keeps a code or reason that is newer than this
 * library. Fields without a status are a failure. */
int status_read(struct http_fields fields, struct bothy_error *ret_exact, struct err *err);
