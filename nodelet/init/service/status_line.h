/* The status of an HTTP/1 response, which is all that a readiness check reads of it. Pure. */
#pragma once

#include "common/base/buf.h"

#define STATUS_LINE_BYTES_MAX 8192 /* To the final status, with any interim responses before it. */

/* From 200 to 999; 0 if more bytes are needed; -1 if they are not a response. */
int status_line_parse(struct slice response);
